-- Avro schemas as Lua tables, and codecs for them with no job.
local neap = require "neap"
local new_codec = require("neap.core").new_codec

local avro = {}

local function text(schema) return neap.json.encode(schema) end

-- Each field is { name, type }, with any other attributes by name.
function avro.record(name, ...)
  local fields = neap.json.array {}
  for i, given in ipairs { ... } do
    fields[i] = { name = given[1], type = given[2], default = given.default, aliases = given.aliases }
  end
  return { type = "record", name = name, fields = fields }
end

function avro.enum(name, ...) return { type = "enum", name = name, symbols = { ... } } end
function avro.fixed(name, size) return { type = "fixed", name = name, size = size } end
function avro.array(items) return { type = "array", items = items } end
function avro.map(values) return { type = "map", values = values } end
function avro.logical(base, name) return { type = base, logicalType = name } end

function avro.decimal(precision, scale)
  return { type = "bytes", logicalType = "decimal", precision = precision, scale = scale }
end

function avro.with(schema, attributes)
  for name, value in pairs(schema) do
    if attributes[name] == nil then attributes[name] = value end
  end
  return attributes
end

function avro.codec(writer, reader)
  local files = { ["w.avsc"] = text(writer), ["r.avsc"] = text(reader) }
  return new_codec("avro", files, "w.avsc", nil, reader and "r.avsc")
end

-- What a reader gets for a value that is written.
function avro.pass(value, writer, reader)
  local codec = avro.codec(writer, reader)
  return codec:decode(codec:encode(value))
end

function avro.encode(schema, value) return avro.codec(schema):encode(value) end
function avro.decode(schema, bytes) return avro.codec(schema):decode(bytes) end

return avro
