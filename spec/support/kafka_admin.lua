-- The administrative requests that specs need, for a single broker or a cluster. Kafka's own tools can do all of
-- this, but each run of one starts a JVM, which takes seconds.
local command = require "spec.support.command"
local wire = require "spec.support.kafka_wire"

local Admin = setmetatable({}, wire.Client)
Admin.__index = Admin

local TIMEOUT_MS = wire.TIMEOUT_MS
local text, int32, list = wire.text, wire.int32, wire.list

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
      results[partition] = read(partition)
    end)
  end)
  return results
end

local function partitions_of(topic, from, to, extra)
  local partitions = {}
  for partition = from, to do partitions[#partitions + 1] = int32(partition) .. extra end
  return list { text(topic) .. list(partitions) }
end

local function int32s(numbers)
  local items = {}
  for i, number in ipairs(numbers) do items[i] = int32(number) end
  return items
end

-- Topics

-- Each leader is asked about all partitions, and answers for its own.
local function list_offsets(admin, topic, count, edge, isolation)
  local body = (">i4i1"):pack(-1, isolation or 0) .. partitions_of(topic, 0, count - 1, (">i8"):pack(edge))
  local offsets = {}
  for wanted = 0, count - 1 do
    if not offsets[wanted] then
      local found = admin:request(2, 2, body, function(reply)
        return by_partition(reply, function(partition)
          local code = partition == wanted and reply:error() or reply:number(2)
          reply:number(8)
          local offset = reply:number(8)
          return code == 0 and offset or nil
        end)
      end, admin:to_leader(topic, wanted))
      for partition, offset in pairs(found) do offsets[partition] = offset end
    end
  end
  return offsets
end

-- These map each partition, from 0, to an offset. The ends include open transactions.
function Admin:ends(topic, count) return list_offsets(self, topic, count, -1) end
function Admin:starts(topic, count) return list_offsets(self, topic, count, -2) end
-- How far a `read_committed` reader can get.
function Admin:stable_ends(topic, count) return list_offsets(self, topic, count, -1, 1) end

local function await_partitions(admin, topic, count)
  admin:ends(topic, count)
  if not admin.is_cluster then return end
  admin:await_everywhere(function(broker) return broker:partitions(topic)[count - 1] end, "news of " .. topic)
end

-- `replicas` is a replication factor, by default 3 on a cluster. Or it lists each partition's brokers, with its leader
-- first: { { 1, 2 }, { 3, 1 } } places partitions 0 and 1.
function Admin:create_topic(topic, partitions, config, replicas)
  local entries, placed = {}, {}
  for name, value in pairs(config or {}) do entries[#entries + 1] = text(name) .. text(tostring(value)) end
  local size
  if type(replicas) == "table" then
    assert(#replicas == partitions, "each partition needs its list of brokers")
    for i, brokers in ipairs(replicas) do placed[i] = int32(i - 1) .. list(int32s(brokers)) end
    size = (">i4i2"):pack(-1, -1)
  else
    size = (">i4i2"):pack(partitions, replicas or math.min(#self.addresses, 3))
  end
  local description = text(topic) .. size .. list(placed) .. list(entries)
  self:request(19, 4, list { description } .. int32(TIMEOUT_MS) .. "\0", first_named_error)
  await_partitions(self, topic, partitions)
end

function Admin:delete_topic(topic)
  self:request(20, 3, list { text(topic) } .. int32(TIMEOUT_MS), first_named_error)
end

function Admin:grow_topic(topic, partitions)
  self:request(37, 1, list { text(topic) .. int32(partitions) .. int32(-1) } .. int32(TIMEOUT_MS) .. "\0",
    first_named_error)
  await_partitions(self, topic, partitions)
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
    self:await_everywhere(function(broker) return broker:config(topic)[name] == tostring(value) end, "the new " .. name)
  end
end

function Admin:delete_records(topic, partition, before)
  local body = list { text(topic) .. list { (">i4i8"):pack(partition, before) } } .. int32(TIMEOUT_MS)
  self:request(21, 1, body, function(reply)
    by_partition(reply, function()
      reply:number(8)
      reply:error()
    end)
  end, self:to_leader(topic, partition))
end

-- Replicas

local function as_set(brokers)
  local sorted = table.move(brokers, 1, #brokers, 1, {})
  table.sort(sorted)
  return table.concat(sorted, ",")
end

-- Waits until a partition's in-sync replicas are just these brokers, in any order.
function Admin:await_isr(topic, partition, brokers)
  command.wait_until(function()
    return as_set(self:partitions(topic)[partition].isr) == as_set(brokers) or command.sleep(50)
  end, ("brokers %s to be in sync for %s/%d"):format(as_set(brokers), topic, partition))
end

-- Starts to move a partition to these brokers. `await_isr` with the same arguments waits for the end.
function Admin:reassign(topic, partition, brokers)
  -- This request exists only in the compact encoding, in which lengths are one too high and a 0 ends each structure.
  local function compact(count, bytes) return wire.varint(count + 1) .. bytes end
  local move = int32(partition) .. compact(#brokers, table.concat(int32s(brokers))) .. "\0"
  local topics = compact(1, compact(#topic, topic) .. compact(1, move) .. "\0")
  self:request(45, 0, "\0" .. int32(TIMEOUT_MS) .. topics .. "\0", function(reply)
    reply:number(1) -- The header is a byte longer, so this is the end of the throttle time.
    reply:error()
    if reply.code then return end
    reply:skip(reply:varint() - 1)
    reply:varint()
    reply:skip(reply:varint() - 1)
    reply:varint()
    reply:number(4)
    reply:error()
  end)
end

local ELECTIONS = { preferred = 0, unclean = 1 }
local ELECTION_NOT_NEEDED = 84

-- `kind` is "preferred", for its first replica, or "unclean": any live replica, if the partition has no leader.
-- Without a topic, it is for all partitions.
function Admin:elect_leader(topic, partition, kind)
  local partitions = topic and partitions_of(topic, partition, partition, "") or int32(-1)
  self:request(43, 1, (">i1"):pack(ELECTIONS[kind]) .. partitions .. int32(TIMEOUT_MS), function(reply)
    reply:error()
    by_partition(reply, function()
      reply:error(ELECTION_NOT_NEEDED)
      reply:text()
    end)
  end)
end

-- Quotas

local QUOTAS = { "producer_byte_rate", "consumer_byte_rate", "request_percentage" }

-- Replaces the quotas of some clients, on each broker: `quotas` is such as { producer_byte_rate = 524288 }, and {}
-- removes them. `clients` has a `client_id`, a `user` or both, each a name, or true for the default. Without it, the
-- quotas are the default for each client id.
function Admin:set_quotas(quotas, clients)
  local entity, filter, changes = {}, {}, {}
  for kind, name in pairs(clients or { client_id = true }) do
    local named = name == true and (">i2"):pack(-1) or text(name)
    kind = text((kind:gsub("_", "-")))
    entity[#entity + 1], filter[#filter + 1] = kind .. named, kind .. (name == true and "\1" or "\0") .. named
  end
  for i, name in ipairs(QUOTAS) do changes[i] = (">s2di1"):pack(name, quotas[name] or 0, quotas[name] and 0 or 1) end
  self:request(49, 0, list { list(entity) .. list(changes) } .. "\0", function(reply)
    reply:number(4)
    reply:error()
  end)

  local function are_in_force(reply)
    local found = {}
    reply:error()
    reply:text()
    reply:each(function()
      reply:each(function() return reply:text(), reply:text() end)
      reply:each(function()
        local name = reply:text()
        found[name] = reply:unpack ">d"
      end)
    end)
    for _, name in ipairs(QUOTAS) do
      if found[name] ~= quotas[name] then return false end
    end
    return true
  end
  self:await_everywhere(function(broker) return broker:request(48, 0, list(filter) .. "\1", are_in_force) end,
    "the quotas to apply")
end

-- Groups

-- Maps each partition that has a committed offset to it.
function Admin:committed(group, topic, count)
  return self:request(9, 3, text(group) .. partitions_of(topic, 0, count - 1, ""), function(reply)
    local offsets = by_partition(reply, function()
      local offset = reply:number(8)
      reply:text()
      reply:error()
      return offset >= 0 and offset or nil
    end)
    reply:error()
    return offsets
  end, self:to_coordinator(group))
end

-- Moves an offset of a group that has no members, as Kafka's tools do.
function Admin:commit(group, topic, partition, offset)
  local offsets = list { text(topic) .. list { (">i4i8s2"):pack(partition, offset, "") } }
  self:request(8, 5, text(group) .. int32(-1) .. text "" .. offsets, function(reply)
    by_partition(reply, function() reply:error() end)
  end, self:to_coordinator(group))
end

-- Joins as a member that never hands out an assignment, so as the leader it keeps the others waiting for theirs.
-- Returns its id, with which it can join again.
function Admin:join(group, member_id)
  local protocols = list { text "cooperative-sticky" .. (">s4"):pack("\0\0" .. list {} .. int32(-1)) }
  local body = text(group) .. int32(TIMEOUT_MS):rep(2) .. text(member_id or "") .. text "consumer" .. protocols
  return self:request(11, 2, body, function(reply)
    reply:error()
    reply:number(4)
    reply:text()
    reply:text()
    return reply:text()
  end, self:to_coordinator(group))
end

function Admin:delete_group(group)
  self:request(42, 1, list { text(group) }, first_named_error, self:to_coordinator(group))
end

-- Its state, such as "Stable" or "Empty", and how many members it has.
function Admin:group(group)
  return table.unpack(self:request(15, 2, list { text(group) }, function(reply)
    reply:number(4)
    reply:error()
    reply:text()
    local state = reply:text()
    reply:text()
    reply:text()
    return { state, reply:number(4) }
  end, self:to_coordinator(group)))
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
  self:await_everywhere(function(broker)
    return broker:request(29, 1, filter, function(reply)
      reply:error()
      reply:text()
      return reply:number(4) > 0
    end)
  end, "the permissions to apply")
end

-- `address` is one HOST:PORT, or those of all a cluster's brokers, with commas.
return function(address) return wire.connect(address, Admin) end
