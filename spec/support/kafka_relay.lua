-- Stands between jobs and a real broker, to make the network fail at one chosen request. It runs while a spec waits.
--
--   local broker = kafka.start_broker(relay.PROPERTIES)
--   local network = relay.start(broker)
--   job.address = network.address
local command = require "spec.support.command"
local uv = require "luv"

local relay = { PRODUCE = 0, FETCH = 1, METADATA = 3, API_VERSIONS = 18, CREATE_TOPICS = 19,
  ADD_PARTITIONS_TO_TXN = 24, END_TXN = 26, TXN_OFFSET_COMMIT = 28, DESCRIBE_CONFIGS = 32 }

-- A second listener, which tells its clients the relay's port.
relay.PROPERTIES = [[
listeners=PLAINTEXT://127.0.0.1:@PORT@,CONTROLLER://127.0.0.1:@CONTROLLER_PORT@,RELAYED://127.0.0.1:@PORT2@
advertised.listeners=PLAINTEXT://127.0.0.1:@PORT@,CONTROLLER://127.0.0.1:@CONTROLLER_PORT@,RELAYED://127.0.0.1:@PORT3@
listener.security.protocol.map=PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT,RELAYED:PLAINTEXT
]]

local Relay = {}
Relay.__index = Relay

local function hang_up(self, link)
  if not self.links[link] then return end
  self.links[link] = nil
  link.client:close()
  link.broker:close()
end

-- Passes on each whole request that has arrived.
local function pass_requests(self, link)
  while self.links[link] and not link.held and #link.unsent >= 6 do
    local size, key = (">i4i2"):unpack(link.unsent)
    if #link.unsent < 4 + size then return end
    local request, trap = link.unsent:sub(1, 4 + size), self.trap
    if trap and trap.key == key and request:find(trap.text, 1, true) then
      self.trap, self.sprung = nil, true
      trap.spring(link)
    end
    if link.held then return end
    if self.editors[key] then
      request, link.edits[request:sub(9, 12)] = self.editors[key](request)
      if not request then return hang_up(self, link) end
    end
    link.broker:write(request)
    link.unsent = link.unsent:sub(5 + size)
  end
end

local function pass_edited_answers(link, bytes)
  link.answers = link.answers .. bytes
  while #link.answers >= 4 and #link.answers >= 4 + (">i4"):unpack(link.answers) do
    local answer, rest = (">s4"):unpack(link.answers)
    local edit = link.edits[answer:sub(1, 4)]
    link.client:write((">s4"):pack(edit and answer:sub(1, 4) .. edit(answer:sub(5)) or answer))
    link.answers = link.answers:sub(rest)
  end
end

local function accept(self)
  local link = { client = uv.new_tcp(), broker = uv.new_tcp(), unsent = "", answers = "", edits = {} }
  self.links[link] = true
  self.server:accept(link.client)
  if self.down then return hang_up(self, link) end
  link.broker:connect("127.0.0.1", self.broker_port, function(failure)
    if failure or not self.links[link] then return hang_up(self, link) end
    link.client:nodelay(true)
    link.broker:nodelay(true)
    link.broker:read_start(function(_, bytes)
      if not bytes then return hang_up(self, link) end
      if link.on_answer then return link.on_answer() end
      if next(self.editors) then return pass_edited_answers(link, bytes) end
      link.client:write(bytes)
    end)
    link.client:read_start(function(_, bytes)
      if not bytes and not link.held then return hang_up(self, link) end
      link.unsent = link.unsent .. (bytes or "")
      pass_requests(self, link)
    end)
  end)
end

function relay.start(broker)
  local _, _, broker_port, port = broker:ports()
  local self = setmetatable({ address = "127.0.0.1:" .. port, broker_port = tonumber(broker_port), links = {},
    editors = {}, server = uv.new_tcp() }, Relay)
  assert(self.server:bind("127.0.0.1", tonumber(port)))
  assert(self.server:listen(64, function() accept(self) end))
  return self
end

local function set_trap(self, key, text, spring)
  self.trap, self.sprung = { key = key, text = text or "", spring = spring }, false
end

-- Each of these applies to the next request of the kind `key` that holds `text`, and sets `sprung` then.

-- Keeps it, and all that follows on its connection, until `release`.
function Relay:hold(key, text)
  set_trap(self, key, text, function(link) link.held = true end)
end

-- The client loses its connection, but the request is still on its way. The function returned lets it arrive, and
-- waits for the broker's answer.
function Relay:delay(key, text)
  local delayed
  set_trap(self, key, text, function(link)
    delayed, link.held = link, true
    link.client:shutdown()
  end)
  return function()
    delayed.held, delayed.on_answer = false, function() hang_up(self, delayed) end
    pass_requests(self, delayed)
    command.wait_until(function() return not self.links[delayed] end, "the answer to a delayed request")
  end
end

-- The broker gets it, but the connection breaks before the answer is back.
function Relay:lose_answer(key, text)
  set_trap(self, key, text, function(link) link.on_answer = function() hang_up(self, link) end end)
end

-- The same, but it is a `cut`.
function Relay:cut_before_answer(key, text)
  set_trap(self, key, text, function(link) link.on_answer = function() self:cut() end end)
end

-- Makes the broker look like another, and is called before any job connects. `editor` gets each request of the kind
-- `key`. It returns what to send in its place, or nil to hang up; and perhaps a function that edits its answer's body.
function Relay:edit(key, editor) self.editors[key] = editor end

function Relay:release()
  for link in pairs(self.links) do
    link.held = false
    pass_requests(self, link)
  end
end

-- Breaks every connection, and each new one until `mend`.
function Relay:cut()
  self.down = true
  for link in pairs(self.links) do hang_up(self, link) end
end

function Relay:mend() self.down = false end

function Relay:close()
  self:cut()
  self.server:close()
  uv.run "nowait"
end

return relay
