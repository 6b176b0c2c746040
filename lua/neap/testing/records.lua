-- Records as a spec writes and reads them, to and from the bytes in a topic.
local check = require "neap.testing.check"

local records = {}

local OPTIONS = {
  partition = "integer",
  timestamp = "integer",
  offset = "integer",
  headers = "table",
  raw_key = "string boolean",
  raw_value = "string boolean",
}

---@param headers table # a list of names and values, or a map
---@return table # the names and values in turn, with their number as `n`
local function flatten(headers)
  local list = headers
  if headers[1] == nil then
    list = {}
    for name, value in pairs(headers) do
      check.type(name, "string", "a header's name")
      list[#list + 1] = { name = name, value = value }
    end
    table.sort(list, function(a, b) return a.name < b.name end)
  end

  local flat = { n = 2 * #list }
  for index, header in ipairs(list) do
    check.type(header, "table", "a header")
    check.type(header.name, "string", "a header's name")
    check.type(header.value, "string nil", ("the value of header '%s'"):format(header.name))
    flat[2 * index - 1], flat[2 * index] = header.name, header.value
  end
  return flat
end

---@param rig table
---@param stream table
---@param part "key"|"value"
---@param data any
---@param raw? string|boolean # the bytes themselves, or true if `data` is
---@param headers table # as `flatten` gives them; it gets those that a serde adds
---@return string?
local function encode(rig, stream, part, data, raw, headers)
  if type(raw) == "string" then return raw end
  if raw then check.type(data, "string nil", "a raw " .. part) end
  if raw or data == nil then return data end
  local encoded, result = rig:exchange("encode", data, stream.stream, part)
  if not encoded then check.fail("the %s for '%s': %s", part, stream.id, result) end
  for _, header in ipairs(result.headers) do
    headers[headers.n + 1], headers[headers.n + 2], headers.n = header.name, header.value, headers.n + 2
  end
  return result.bytes
end

---@param stream table
---@param partition any
---@return integer
function records.check_partition(stream, partition)
  return check.range(partition, 0, stream.partitions - 1, ("the partition of '%s'"):format(stream.id))
end

---@param rig table
---@param stream table
---@param key any
---@param value any
---@param options any
---@return table # for `append`
function records.prepare(rig, stream, key, value, options)
  options = check.options(options, OPTIONS)
  local headers = flatten(options.headers or {})
  local raw_key = encode(rig, stream, "key", key, options.raw_key, headers)
  local partition = options.partition or (raw_key and rig:partition(raw_key, stream.partitions) or 0)
  return {
    partition = records.check_partition(stream, partition),
    offset = check.range(options.offset or 0, 0, 1 << 62, "the offset"),
    timestamp = options.timestamp,
    key = raw_key,
    value = encode(rig, stream, "value", value, options.raw_value, headers),
    headers = headers,
  }
end

---@param rig table
---@param stream table
---@param record table
function records.append(rig, stream, record)
  rig:append(stream.topic, record.partition, record.offset, record.timestamp, record.key, record.value,
    table.unpack(record.headers, 1, record.headers.n))
end

---Appends all of them, or none if one is wrong.
---@param rig table
---@param stream table
---@param list any
function records.append_all(rig, stream, list)
  check.type(list, "table", "the records")
  if list[1] == nil and next(list) ~= nil then check.fail "the records must be a list of { key = , value = }" end
  local prepared = {}
  for index = 1, #list do
    local record, options = list[index], {}
    check.type(record, "table", "record " .. index)
    for name, value in pairs(record) do
      options[name] = value
    end
    options.key, options.value = nil, nil
    prepared[index] = records.prepare(rig, stream, record.key, record.value, options)
  end
  for _, record in ipairs(prepared) do
    records.append(rig, stream, record)
  end
end

---@param rig table
---@param stream table
---@param part "key"|"value"
---@param taken table
---@return any # the bytes themselves if they do not decode, as a dead letter's may not
local function decode(rig, stream, part, taken)
  local bytes = taken["raw_" .. part]
  if bytes == nil then return nil end
  local decoded, data = rig:exchange("decode", bytes, stream.stream, part, taken.topic, taken.packed_headers)
  if decoded then return data end
  return bytes
end

---@param rig table
---@param stream table
---@return table[]
function records.take(rig, stream)
  local list = rig:take(stream.id)
  for index, taken in ipairs(list) do
    -- The topic and the bytes are inherited, so that a whole record compares equal without them.
    local inherited = { topic = taken.topic, raw_key = taken.raw_key, raw_value = taken.raw_value }
    list[index] = setmetatable({
      key = decode(rig, stream, "key", taken),
      value = decode(rig, stream, "value", taken),
      partition = taken.partition,
      timestamp = taken.timestamp,
      headers = taken.headers,
    }, { __index = inherited })
  end
  return list
end

return records
