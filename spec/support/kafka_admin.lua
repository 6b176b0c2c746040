-- The administrative requests that specs need, spoken straight to a single broker. Kafka's own tools can do all of
-- this, but each run of one starts a JVM, which takes seconds.
local command = require "spec.support.command"
local socket = require "socket"

local Admin = {}
Admin.__index = Admin

local TIMEOUT_MS = 30000
-- A topic or a coordinator that is too new to answer for itself.
local NOT_YET = { [3] = true, [5] = true, [6] = true, [14] = true, [15] = true, [16] = true }

local function text(value) return (">s2"):pack(value) end
local function int32(value) return (">i4"):pack(value) end
local function list(items) return int32(#items) .. table.concat(items) end

local Reply = {}
Reply.__index = Reply

function Reply:number(size)
  local value
  value, self.at = (">i" .. size):unpack(self.bytes, self.at)
  return value
end

function Reply:text(length_size)
  local size = self:number(length_size or 2)
  if size < 0 then return nil end
  self.at = self.at + size
  return self.bytes:sub(self.at - size, self.at - 1)
end

function Reply:each(read)
  for _ = 1, self:number(4) do read() end
end

function Reply:error()
  local code = self:number(2)
  if code ~= 0 then self.code = self.code or code end
end

-- `read` takes the reply from after its throttle time, and its result is returned.
function Admin:request(key, version, body, read)
  local result, code
  command.wait_until(function()
    local connection = assert(socket.connect(self.address:match "^(.+):(%d+)$"))
    connection:settimeout(TIMEOUT_MS / 1000)
    assert(connection:send((">s4"):pack((">i2i2i4s2"):pack(key, version, 0, "spec") .. body)))
    local bytes = assert(connection:receive((">i4"):unpack(assert(connection:receive(4))), ""))
    connection:close()
    local reply = setmetatable({ bytes = bytes, at = 9 }, Reply)
    result = read(reply)
    code = reply.code
    return not NOT_YET[code]
  end, function() return ("request %d to stop failing with error %d"):format(key, code) end, TIMEOUT_MS)
  assert(not code, ("request %d failed with Kafka's error %s"):format(key, code))
  return result
end

local function first_named_error(reply)
  reply:number(4)
  reply:text()
  reply:error()
end

-- Reads the results of one topic's partitions into a table, by partition.
local function by_partition(reply, read)
  local results = {}
  reply:each(function()
    reply:text()
    reply:each(function()
      local partition = reply:number(4)
      results[partition] = read()
    end)
  end)
  return results
end

local function partitions_of(topic, count, extra)
  local partitions = {}
  for partition = 0, count - 1 do partitions[#partitions + 1] = int32(partition) .. extra end
  return list { text(topic) .. list(partitions) }
end

-- Topics

local function list_offsets(admin, topic, count, edge)
  return admin:request(2, 2, (">i4i1"):pack(-1, 0) .. partitions_of(topic, count, (">i8"):pack(edge)), function(reply)
    return by_partition(reply, function()
      reply:error()
      reply:number(8)
      return reply:number(8)
    end)
  end)
end

-- These map each partition, from 0, to an offset. The ends include open transactions.
function Admin:ends(topic, count) return list_offsets(self, topic, count, -1) end
function Admin:starts(topic, count) return list_offsets(self, topic, count, -2) end

function Admin:create_topic(topic, partitions, config)
  local entries = {}
  for name, value in pairs(config or {}) do entries[#entries + 1] = text(name) .. text(tostring(value)) end
  local description = text(topic) .. (">i4i2"):pack(partitions, 1) .. list {} .. list(entries)
  self:request(19, 4, list { description } .. int32(TIMEOUT_MS) .. "\0", first_named_error)
  self:ends(topic, partitions)
end

function Admin:delete_topic(topic)
  self:request(20, 3, list { text(topic) } .. int32(TIMEOUT_MS), first_named_error)
end

function Admin:grow_topic(topic, partitions)
  self:request(37, 1, list { text(topic) .. int32(partitions) .. int32(-1) } .. int32(TIMEOUT_MS) .. "\0",
    first_named_error)
  self:ends(topic, partitions)
end

-- The topic's config, as text by name.
function Admin:config(topic)
  return self:request(32, 1, list { "\2" .. text(topic) .. int32(-1) } .. "\0", function(reply)
    local config = {}
    reply:number(4)
    reply:error()
    reply:text()
    reply:number(1)
    reply:text()
    reply:each(function()
      local name = reply:text()
      config[name] = reply:text()
      reply:number(7) -- Three flags, and an empty list of synonyms.
    end)
    return config
  end)
end

function Admin:configure(topic, config)
  for name, value in pairs(config) do
    local change = list { text(name) .. "\0" .. text(tostring(value)) }
    self:request(44, 0, list { "\2" .. text(topic) .. change } .. "\0", function(reply)
      reply:number(4)
      reply:error()
    end)
    command.wait_until(function() return self:config(topic)[name] == tostring(value) end, "the new " .. name)
  end
end

function Admin:delete_records(topic, partition, before)
  local body = list { text(topic) .. list { (">i4i8"):pack(partition, before) } } .. int32(TIMEOUT_MS)
  self:request(21, 1, body, function(reply)
    by_partition(reply, function()
      reply:number(8)
      reply:error()
    end)
  end)
end

-- Groups

-- A new broker makes the topic of offsets only when it is first asked for a coordinator.
local function find_coordinator(admin, group)
  admin:request(10, 1, text(group) .. "\0", function(reply) reply:error() end)
end

-- Maps each partition that has a committed offset to it.
function Admin:committed(group, topic, count)
  find_coordinator(self, group)
  return self:request(9, 3, text(group) .. partitions_of(topic, count, ""), function(reply)
    local offsets = by_partition(reply, function()
      local offset = reply:number(8)
      reply:text()
      reply:error()
      return offset >= 0 and offset or nil
    end)
    reply:error()
    return offsets
  end)
end

-- Moves an offset of a group that has no members, as Kafka's tools do.
function Admin:commit(group, topic, partition, offset)
  find_coordinator(self, group)
  local offsets = list { text(topic) .. list { (">i4i8s2"):pack(partition, offset, "") } }
  self:request(8, 5, text(group) .. int32(-1) .. text "" .. offsets, function(reply)
    by_partition(reply, function() reply:error() end)
  end)
end

-- Joins as a member that never hands out an assignment, so as the leader it keeps the others waiting for theirs.
-- Returns its id, with which it can join again.
function Admin:join(group, member_id)
  find_coordinator(self, group)
  local protocols = list { text "cooperative-sticky" .. (">s4"):pack("\0\0" .. list {} .. int32(-1)) }
  local body = text(group) .. int32(TIMEOUT_MS):rep(2) .. text(member_id or "") .. text "consumer" .. protocols
  return self:request(11, 2, body, function(reply)
    reply:error()
    reply:number(4)
    reply:text()
    reply:text()
    return reply:text()
  end)
end

function Admin:delete_group(group)
  self:request(42, 1, list { text(group) }, first_named_error)
end

-- Its state, such as "Stable" or "Empty", and how many members it has.
function Admin:group(group)
  find_coordinator(self, group)
  return table.unpack(self:request(15, 2, list { text(group) }, function(reply)
    reply:number(4)
    reply:error()
    reply:text()
    local state = reply:text()
    reply:text()
    reply:text()
    return { state, reply:number(4) }
  end))
end

-- Permissions

local RESOURCES = { topic = 2, group = 3, cluster = 4, transactional_id = 5 }
local OPERATIONS = { all = 2, read = 3, write = 4, create = 5, describe_configs = 10 }
local LITERAL, PREFIXED, DENY, ALLOW = 3, 4, 2, 3

-- Lets `user` do all to the resources whose names start with `prefix`, except for one operation.
function Admin:deny(user, operation, resource, prefix)
  local subject = (">i1s2i1"):pack(RESOURCES[resource], prefix, resource == "cluster" and LITERAL or PREFIXED)
  local function rule(who, what, permission)
    return subject .. (">s2s2i1i1"):pack("User:" .. who, "*", OPERATIONS[what], permission)
  end
  self:request(30, 1, list { rule("*", "all", ALLOW), rule(user, operation, DENY) }, function(reply)
    reply:each(function()
      reply:error()
      reply:text()
    end)
  end)
  -- The broker applies the rules a moment after the controller has taken them.
  local filter = subject .. (">s2i2i1i1"):pack("User:" .. user, -1, OPERATIONS[operation], DENY)
  command.wait_until(function()
    return self:request(29, 1, filter, function(reply)
      reply:error()
      reply:text()
      return reply:number(4) > 0
    end)
  end, "the permissions to apply")
end

return function(address) return setmetatable({ address = address }, Admin) end
