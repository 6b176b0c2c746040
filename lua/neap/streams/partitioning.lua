-- An operator that works on keys is right only if each key comes to one task.
local native = require "neap.native"

local partitioning = {}

local MURMUR2, ANY = 1, -1
local ONE_TYPE = { string = true, integer = true }

---What all of a container's tasks have seen of an input's keys: the set of partitioners that explain them.
---@type table<string, { placed_by: integer, is_certain: boolean, keys: table<string, true>, count: integer,
---  wrapping: string? }>
local evidence = {}

---Equal keys meet only if all sources are spread over equally many partitions.
---@param node neap.streams.Node
---@param run neap.streams.Run
function partitioning.expect_equal_counts(node, run)
  local first, first_count
  for _, source in ipairs(node.placed_by) do
    local count = run.context.container.model:partition_count(source.id)
    if count > 0 and not first then first, first_count = source.id, count end
    if count > 0 and count ~= first_count then
      node:refuse(("its streams must have equal partition counts, but '%s' has %d and '%s' has %d; "
        .. "put partition_by before the %s, on each side")
        :format(first, first_count, source.id, count, node.kind))
    end
  end
end

---Equal keys hash alike only if they are spelt alike, and a number never equals a string.
---@param node neap.streams.Node
---@param run neap.streams.Run
function partitioning.expect_equal_serdes(node, run)
  local first, first_serde, any_schema
  for _, source in ipairs(node.placed_by) do
    local serde, _, has_schema = native.key_serde(source.id)
    local count = run.context.container.model:partition_count(source.id)
    any_schema = any_schema or has_schema
    if serde and not first then first, first_serde = source.id, serde end
    local types_differ = ONE_TYPE[serde] and ONE_TYPE[first_serde]
    if serde and serde ~= first_serde and (count > 1 or types_differ) then
      node:refuse(("equal keys cannot meet, since '%s' has the key serde %s and '%s' has %s; put partition_by before "
        .. "the %s, %s"):format(first, first_serde, source.id, serde, node.kind,
        any_schema and "on each side that is an input, with one serde"
          or ("with the other side's serde as in { key = \"%s\" }"):format(first_serde)))
    end
  end
end

---What `unwrap` takes off the front of an input's keys. It was hashed too, so keys meet only if it is the same.
---@param id string
---@param raw_key string
---@return string
local function wrapping_of(id, raw_key)
  local serde, unwraps = native.key_serde(id)
  return unwraps and (raw_key:match '^{%s*"schema".*"payload"' or serde == "string" and raw_key:match "^{[^:]*:") or ""
end

---@param node neap.streams.Node
---@param wrapping string
local function expect_equal_wrappings(node, wrapping)
  for _, partner in ipairs(node.partners) do
    local other = partner.source.operator == "partition_by" and "" or (evidence[partner.source.id] or {}).wrapping
    if other and other ~= wrapping then
      local cause = select(3, native.key_serde(node.id)) and "their schemas have different ids, which are hashed too"
        or "Debezium partitions by the names in a key too"
      partner.operator:refuse(("equal keys of '%s' and '%s' are in different tasks, since %s; put partition_by before "
        .. "the %s, on each side that is an input"):format(node.id, partner.source.id, cause, partner.operator.kind))
    end
  end
end

---For an input whose messages meet another stream's, a function that raises for one which is in another task than its
---key is there. That is only once enough keys have shown which partitioner wrote each.
---@param node neap.streams.Node
---@param run neap.streams.Run
---@return fun(envelope: neap.Envelope)?
function partitioning.guard(node, run)
  local count = run.context.container.model:partition_count(node.id)
  if #node.partners == 0 or count < 2 then return nil end
  local own = evidence[node.id] or { placed_by = ANY, is_certain = false, keys = {}, count = 0 }
  local partition = run.context.task.model.changelog_partition
  local has_schema = select(3, native.key_serde(node.id))
  evidence[node.id] = own

  return function(envelope)
    if (has_schema or not own.wrapping) and envelope.raw_key then -- A schema's id may change at any message.
      local wrapping = has_schema and (native.key_prefix(envelope) or "") or wrapping_of(node.id, envelope.raw_key)
      if wrapping ~= own.wrapping then expect_equal_wrappings(node, wrapping) end
      own.wrapping = wrapping
    end
    local key = not own.is_certain and envelope.raw_key
    if key and not own.keys[key] then
      own.keys[key], own.count = true, own.count + 1
      own.placed_by = own.placed_by & native.placed_by(key, partition, count)
      own.is_certain = own.placed_by == 0 or native.placement_is_certain(own.count, count)
    end
    if not own.is_certain or own.placed_by == 0 then return end
    for _, partner in ipairs(node.partners) do
      local other = evidence[partner.source.id]
      local placed_by = partner.source.operator == "partition_by" and MURMUR2
        or other and other.is_certain and other.placed_by or 0
      if placed_by ~= 0 and placed_by & own.placed_by == 0 and envelope.raw_key
        and placed_by & native.placed_by(envelope.raw_key, partition, count) == 0 then
        partner.operator:refuse(("equal keys are in different tasks, since '%s' was partitioned by %s, and '%s' by %s; "
          .. "put partition_by before the %s, on each side that is an input"):format(node.id,
          native.partitioner_name(own.placed_by), partner.source.id, native.partitioner_name(placed_by),
          partner.operator.kind))
      end
    end
  end
end

---What is wrong with a message that has no key, unless all such come from a partition_by, which gathers them.
---@param node neap.streams.Node
---@param run neap.streams.Run
---@param least integer # the number of partitions from which it matters
---@param harm string
---@return string? problem
function partitioning.keyless_problem(node, run, least, harm)
  for _, source in ipairs(node.placed_by) do
    if source.operator == "input" and run.context.container.model:partition_count(source.id) >= least then
      return ("the message has no key, so %s; put partition_by before the %s to give it one"):format(harm, node.kind)
    end
  end
end

return partitioning
