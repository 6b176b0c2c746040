-- A real schema registry beside the shared broker, and Confluent's Python client of both.
--
--   local registry = require("spec.support.registry").start()
--   local job = kafka.job { config = { ["schema.registry.url"] = registry.url }, ... }
--   registry:write(job, "input", { value = { format = "avro", schema = "order.avsc" } }, { { value = { id = 1 } } })
--   registry:read(job, "output", { value = "protobuf" })
--   registry:stop()
local command = require "spec.support.command"
local http = require "socket.http"
local kafka = require "spec.support.kafka"
local neap = require "neap"
local uv = require "luv"

local Registry = {}
Registry.__index = Registry

local function control(action)
  local result = command.run({ "registry", action }, { program = "scripts/dev/kafka", timeout_ms = 600000 })
  assert(result.status == 0, result.stdout .. result.stderr)
  return result.stdout
end

-- It outlives `command.clean_up`, and so does the client, which is slow to start.
function Registry.start()
  local python = assert(os.getenv "NEAP_PYTHON", "set NEAP_PYTHON, or run scripts/dev/test")
  local broker = kafka.broker()
  assert(broker.folder, "set NEAP_KAFKA_DIR")
  local self = setmetatable({ url = control("start"):match "(%S+)%s*$" }, Registry)
  local requests, answers = assert(uv.pipe()), assert(uv.pipe())
  self.client = assert(uv.spawn(python, { args = { "spec/support/confluent_client.py", broker.address, self.url },
    stdio = { requests.read, answers.write, 2 } }, function()
    self.client:close()
    self.client = nil
  end))
  uv.fs_close(requests.read)
  uv.fs_close(answers.write)
  self.requests, self.answers = requests.write, answers.read
  return self
end

function Registry:stop()
  uv.fs_close(self.requests)
  uv.fs_close(self.answers)
  command.wait_until(function() return not self.client end, "the client's end")
  control "stop"
end

-- A frozen registry takes connections and answers nothing.
function Registry.freeze() control "freeze" end
function Registry.thaw() control "thaw" end

-- The answer to a GET of its API, or nil if there is no such thing.
function Registry:get(path)
  local body, status = http.request(self.url .. path)
  assert(status == 200 or status == 404, body or status)
  return status == 200 and neap.json.decode(body) or nil
end

local function ask(self, action, job, id, serdes, request)
  request.action, request.key, request.value = action, serdes.key, serdes.value
  request.folder, request.topic, request.partitions = job.folder, job.topics[id], job.partitions[id]
  assert(uv.fs_write(self.requests, neap.json.encode(request) .. "\n"))
  local line = ""
  while line:sub(-1) ~= "\n" do
    local more = assert(uv.fs_read(self.answers, 1 << 16))
    line = line .. assert(more ~= "" and more, "the client has ended")
  end
  local answer = neap.json.decode(line)
  assert(not answer.error, answer.error)
  return answer.result
end

-- Writes records, each { key = , value = , partition = }, to a stream or table of the job, and registers their schemas.
-- `serdes.key` and `serdes.value` are absent for text, or else have:
--   format, schema, message, subject  as in a job; Protobuf needs `message`, and its values are in its JSON form
--   references                        Avro and JSON Schema: maps each name that the schema uses to a file
function Registry:write(job, id, serdes, records)
  ask(self, "write", job, id, serdes, { records = records })
end

-- The bytes that `write` would send for a value.
function Registry:encode(job, id, serde, value)
  return neap.hex.decode(ask(self, "encode", job, id, { value = serde }, { record = value }))
end

-- A stream's records, partition by partition. `formats.key` and `formats.value` are absent for text.
function Registry:read(job, id, formats)
  return ask(self, "read", job, id, formats, {})
end

-- A way to the registry that can be cut. It runs while a spec waits.

local Relay = {}
Relay.__index = Relay

local function close(self, socket)
  if self.sockets[socket] then socket:close() end
  self.sockets[socket] = nil
end

local function open(self)
  local socket = uv.new_tcp()
  self.sockets[socket] = true
  return socket
end

local function accept(self)
  local near, far = open(self), open(self)
  self.server:accept(near)
  far:connect("127.0.0.1", self.registry_port, function(failure)
    if failure then return close(self, near) end
    for from, to in pairs { [near] = far, [far] = near } do
      from:read_start(function(_, bytes)
        if bytes then return to:write(bytes) end
        close(self, near)
        close(self, far)
      end)
    end
  end)
end

-- It starts cut. Jobs use its `url`.
function Registry:relay()
  local port, path = self.url:match ":(%d+)(/.*)"
  local relay = setmetatable({ registry_port = tonumber(port), port = 0, sockets = {} }, Relay)
  relay:cut()
  relay.url = ("http://127.0.0.1:%d%s"):format(relay.port, path)
  return relay
end

-- Breaks every connection, and refuses new ones until `mend`: the port stays bound, but does not listen.
function Relay:cut()
  self:close()
  self.server = open(self)
  assert(self.server:bind("127.0.0.1", self.port))
  self.port = assert(self.server:getsockname()).port
end

function Relay:mend()
  assert(self.server:listen(64, function() accept(self) end))
end

function Relay:close()
  for socket in pairs(self.sockets) do close(self, socket) end
  uv.run "nowait"
end

return Registry
