-- Kafka's protocol for kafka_admin.lua: encodes a request, finds the broker that must get it, and reads the reply.
-- On a cluster it goes round brokers that are dead or frozen, and waits for a new leader or coordinator.
local command = require "spec.support.command"
local socket = require "socket"

local wire = { TIMEOUT_MS = 30000 }

local PROBE_MS = 1000 -- A broker of a cluster that is silent for this long is taken to be frozen, for one attempt.
-- These only read, and are answered at once, so each is its own probe: ListOffsets, Metadata, OffsetFetch and
-- FindCoordinator.
local QUICK = { [2] = true, [3] = true, [9] = true, [10] = true }
-- A topic, a leader or a coordinator that is too new to answer for itself, or that has moved.
local NOT_YET = { [3] = true, [5] = true, [6] = true, [14] = true, [15] = true, [16] = true, [78] = true }

function wire.text(value) return (">s2"):pack(value) end
function wire.int32(value) return (">i4"):pack(value) end
function wire.list(items) return wire.int32(#items) .. table.concat(items) end

function wire.varint(value)
  return value < 128 and string.char(value) or string.char(value & 127 | 128) .. wire.varint(value >> 7)
end

-- Replies

local Reply = {}
Reply.__index = Reply

function Reply:unpack(format)
  local value
  value, self.at = format:unpack(self.bytes, self.at)
  return value
end

function Reply:number(size) return self:unpack(">i" .. size) end
function Reply:skip(size) self.at = self.at + math.max(size, 0) end

function Reply:varint()
  local byte = self:unpack "B"
  return byte < 128 and byte or byte & 127 | self:varint() << 7
end

function Reply:text()
  local size = self:number(2)
  return size >= 0 and self:unpack("c" .. size) or nil
end

function Reply:each(read)
  for _ = 1, self:number(4) do read() end
end

function Reply:int32s()
  local numbers = {}
  self:each(function() numbers[#numbers + 1] = self:number(4) end)
  return numbers
end

-- Reads and returns an error code. The first that is neither 0 nor `harmless` fails the request.
function Reply:error(harmless)
  local code = self:number(2)
  if code ~= 0 and code ~= harmless then self.code = self.code or code end
  return code
end

function Reply:broker()
  local id, host = self:number(4), self:text()
  return id, ("%s:%d"):format(host, self:number(4))
end

-- Requests

local function exchange(connection, key, version, body, timeout_ms)
  connection:settimeout(timeout_ms / 1000)
  local sent, failure = connection:send((">s4"):pack((">i2i2i4s2"):pack(key, version, 0, "spec") .. body))
  if not sent then return nil, failure end
  local size
  size, failure = connection:receive(4)
  if not size then return nil, failure end
  return connection:receive((">i4"):unpack(size), "")
end

-- A connection, or nil and the reason. The kernel accepts for a frozen broker, so only an answer shows life.
local function connect(address, timeout_ms, probe)
  local connection = assert(socket.tcp())
  connection:settimeout(timeout_ms / 1000)
  local alive, failure = connection:connect(address:match "^(.+):(%d+)$")
  if alive and probe then alive, failure = exchange(connection, 18, 0, "", timeout_ms) end
  if alive then return connection end
  connection:close()
  return nil, failure
end

local Client = {}
Client.__index = Client
wire.Client = Client

-- `class` inherits from wire.Client.
function wire.connect(address, class)
  local addresses = {}
  for one in address:gmatch "[^,]+" do addresses[#addresses + 1] = one end
  return setmetatable({ address = address, addresses = addresses, is_cluster = #addresses > 1, routes = {}, turn = 0 },
    class)
end

-- One try, which returns the reply's bytes, or nil and the reason.
local function send(client, address, key, version, body)
  local is_quick = client.is_cluster and QUICK[key]
  local connection, failure = connect(address, client.is_cluster and PROBE_MS or wire.TIMEOUT_MS,
    client.is_cluster and not is_quick)
  if not connection then return nil, failure end
  local bytes
  bytes, failure = exchange(connection, key, version, body, is_quick and PROBE_MS or wire.TIMEOUT_MS)
  connection:close()
  return bytes, failure
end

-- `read` takes the reply from after its throttle time, and its result is returned. `route` comes from `to_leader` or
-- `to_coordinator`; without it, any broker will do. A route's broker is remembered until a request to it fails.
function Client:request(key, version, body, read, route)
  route = route or self:to_any()
  local result, problem
  command.wait_until(function()
    local address = self.routes[route.name] or route.find()
    local bytes, failure = nil, "there is no leader"
    if address then bytes, failure = send(self, address, key, version, body) end
    if bytes then
      local reply = setmetatable({ bytes = bytes, at = 9 }, Reply)
      result = read(reply)
      problem = reply.code and ("request %d failed with Kafka's error %d"):format(key, reply.code)
      self.routes[route.name] = address
      if not NOT_YET[reply.code] then return true end
    else
      problem = ("request %d to %s failed: %s"):format(key, address or self.address, failure)
      if not self.is_cluster then return true end
    end
    self.routes[route.name] = nil
    if self.is_cluster then command.sleep(50) end
  end, function() return "an answer, but " .. problem end, wire.TIMEOUT_MS)
  assert(not problem, problem)
  return result
end

-- Waits until `condition(client)` holds for a client of each broker that is alive, as news reaches them one by one.
function Client:await_everywhere(condition, what)
  for _, address in ipairs(self.addresses) do
    local connection = not self.is_cluster or connect(address, PROBE_MS, true)
    if connection then
      if self.is_cluster then connection:close() end
      local client = wire.connect(address, getmetatable(self))
      command.wait_until(function() return condition(client) end, what)
    end
  end
end

-- Who does what

local function metadata(client, topic)
  return table.unpack(client:request(3, 7, wire.list { topic and wire.text(topic) } .. "\0", function(reply)
    local brokers, partitions = {}, {}
    reply:each(function()
      local id, address = reply:broker()
      brokers[id] = address
      reply:text()
    end)
    reply:text()
    reply:number(4)
    reply:each(function()
      reply:error()
      reply:text()
      reply:number(1)
      reply:each(function()
        reply:number(2) -- Its error only repeats that there is no leader.
        local partition, leader, epoch = reply:number(4), reply:number(4), reply:number(4)
        local replicas, isr = reply:int32s(), reply:int32s()
        reply:int32s()
        partitions[partition] = { leader = leader >= 0 and leader or nil, epoch = epoch, replicas = replicas,
          isr = isr }
      end)
    end)
    return { brokers, partitions }
  end))
end

-- Maps the id of each broker that the controller has not fenced to its address.
function Client:brokers() return (metadata(self)) end

-- Maps each partition, from 0, to { leader = , epoch = , replicas = , isr = }. Brokers are given by id, and a partition
-- may have no leader.
function Client:partitions(topic) return (select(2, metadata(self, topic))) end

local KEY_TYPES = { group = "\0", transaction = "\1" }

-- The id and the address of the broker that coordinates a group, or a transactional id if `kind` is "transaction".
function Client:coordinator(name, kind)
  return table.unpack(self:request(10, 1, wire.text(name) .. KEY_TYPES[kind or "group"], function(reply)
    reply:error()
    reply:text()
    return { reply:broker() }
  end))
end

-- Routes

function Client:to_any()
  return { name = "any", find = function()
    self.turn = self.turn % #self.addresses + 1
    return self.addresses[self.turn]
  end }
end

function Client:to_leader(topic, partition)
  return self.is_cluster and { name = ("leader %s %d"):format(topic, partition), find = function()
    local brokers, partitions = metadata(self, topic)
    return partitions[partition] and brokers[partitions[partition].leader]
  end }
end

-- A single broker is asked too, as a new one makes the topic of offsets only then.
function Client:to_coordinator(group)
  return { name = "coordinator " .. group, find = function()
    local _, address = self:coordinator(group)
    return self.is_cluster and address or self.address
  end }
end

return wire
