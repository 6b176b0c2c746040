-- Schemas and bytes for the Protobuf specs, spelt out without the codec.
local core = require "neap.core"
local script = require "spec.support.script"

local support = {}

local IMPORTS = ""
for name in ("timestamp duration wrappers struct any field_mask empty"):gmatch "%S+" do
  IMPORTS = IMPORTS .. ('import "google/protobuf/%s.proto"; '):format(name)
end
IMPORTS = IMPORTS .. 'import "confluent/type/decimal.proto"; import "google/type/decimal.proto"; '

-- A file whose first message is M, with these members.
function support.proto3(members) return ('syntax = "proto3"; %s message M { %s }'):format(IMPORTS, members) end
function support.proto2(members) return ('syntax = "proto2"; %s message M { %s }'):format(IMPORTS, members) end

function support.codec(writer, reader)
  return core.new_codec("protobuf", { ["w.proto"] = writer, ["r.proto"] = reader }, "w.proto", nil,
    reader and "r.proto", nil)
end

function support.varint(number)
  local bytes = ""
  while number & ~0x7F ~= 0 do
    bytes, number = bytes .. string.char(number & 0x7F | 0x80), number >> 7
  end
  return bytes .. string.char(number)
end

-- A field: a varint for an integer, a double for a float, and otherwise the strings joined, with their length.
function support.field(number, value, ...)
  local varint = support.varint
  if math.type(value) == "integer" then return varint(number << 3) .. varint(value) end
  if math.type(value) == "float" then return varint(number << 3 | 1) .. string.pack("<d", value) end
  local bytes = table.concat { value, ... }
  return varint(number << 3 | 2) .. varint(#bytes) .. bytes
end

function support.refuses(expected, ...) script.mentions(script.failure(...), expected) end

return support
