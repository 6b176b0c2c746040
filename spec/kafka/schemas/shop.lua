-- The schemas and jobs that the parts of spec/kafka/schemas_spec.lua share.
local kafka = require "spec.support.kafka"

local shop = {}

local function record(name, ...)
  return ('{"type": "record", "name": "%s", "namespace": "shop", "fields": [%s]}')
    :format(name, table.concat({ ... }, ",\n"))
end

local function proto(text) return 'syntax = "proto3";\npackage shop;\n' .. text end

shop.FILES = {
  ["shop.Money.avsc"] = record("Money", '{"name": "currency", "type": "string"}',
    '{"name": "amount", "type": {"type": "bytes", "logicalType": "decimal", "precision": 12, "scale": 2}}'),
  ["order_key.avsc"] = record("OrderKey", '{"name": "shop", "type": "string"}', '{"name": "number", "type": "long"}'),
  ["order.avsc"] = record("Order",
    '{"name": "total", "type": "shop.Money"}',
    '{"name": "placed", "type": {"type": "long", "logicalType": "timestamp-millis"}}',
    '{"name": "state", "type": {"type": "enum", "name": "State", "symbols": ["OPEN", "PAID"]}}',
    '{"name": "note", "type": ["null", "string"], "default": null}',
    '{"name": "items", "type": {"type": "array", "items": "string"}}',
    '{"name": "counts", "type": {"type": "map", "values": "int"}}'),
  ["text.avsc"] = '{"type": "string"}',
  ["item_1.avsc"] = record("Item", '{"name": "n", "type": "int"}'),
  ["item_2.avsc"] = record("Item", '{"name": "colour", "type": "string", "default": "grey"}',
    '{"name": "n", "type": "long"}'),
  ["item_3.avsc"] = record("Item", '{"name": "size", "type": "int", "default": 0}',
    '{"name": "colour", "type": "string", "default": "grey"}', '{"name": "n", "type": "long"}'),

  ["shop/money.proto"] = proto "message Money { string currency = 1; sint64 cents = 2; }",
  ["order.proto"] = proto [[
    import "google/protobuf/timestamp.proto";
    import "shop/money.proto";
    message Order {
      enum State { OPEN = 0; PAID = 1; }
      Money total = 1;
      google.protobuf.Timestamp placed = 2;
      State state = 3;
      optional string note = 4;
      repeated string items = 5;
      map<string, int32> counts = 6;
    }
    message Shelf {
      message Label { string text = 1; }
      message Key { string shop = 1; int64 number = 2; }
    }]],
  ["item_1.proto"] = proto "message Item { int32 n = 1; }",
  ["item_2.proto"] = proto "message Item { int32 n = 1; string colour = 2; }",
  ["item_3.proto"] = proto "message Item { int32 n = 1; string colour = 2; int32 size = 3; }",

  ["box.json"] = '{"title": "shop.Box", "type": "object", "properties": {"item": {"$ref": "item_1.json"}}}',
  ["item_1.json"] = '{"title": "shop.Item", "type": "object", "required": ["n"], '
    .. '"properties": {"n": {"type": "integer"}}, "additionalProperties": false}',
  ["item_2.json"] = '{"title": "shop.Item", "type": "object", "required": ["n"], '
    .. '"properties": {"n": {"type": "integer"}, "colour": {"type": "string"}}, "additionalProperties": false}',
}

local EXTENSIONS = { avro = "avsc", protobuf = "proto", json_schema = "json" }

-- A version of the schema shop.Item. `more` has further options.
function shop.item(format, version, more)
  local serde = { format = format, schema = ("item_%d.%s"):format(version, EXTENSIONS[format]),
    message = format == "protobuf" and "shop.Item" or nil }
  for name, value in pairs(more or {}) do serde[name] = value end
  return serde
end

-- An item as the client reads it.
function shop.as_read(format, item)
  item["@type"] = format == "protobuf" and "shop.Item" or nil
  return item
end

-- The serde that a job declares for the client's `serde`, or for a format alone.
function shop.declare(serde, more)
  local options = {}
  for name, value in pairs(type(serde) == "table" and serde or {}) do options[name] = value end
  for name, value in pairs(more or {}) do options[name] = value end
  options.format, options.references = nil, nil
  return require("neap")[type(serde) == "table" and serde.format or serde](options)
end

shop.SEND_ON = [[
return { process = function(self, envelope, collector) collector:send("output", envelope.key, envelope.value) end }
]]

-- Like `kafka.job`, with all these files, and by default the task SEND_ON.
function shop.job(url, description)
  description.files = shop.FILES
  if not description.streams then description.task = description.task or shop.SEND_ON end
  description.config = description.config or {}
  description.config["schema.registry.url"] = url
  return kafka.job(description)
end

-- An output's values, as JSON, once it has `count` of them.
function shop.await_json(job, process, count)
  local values = job:await_values(process, "output", count)
  for i, text in ipairs(values) do values[i] = require("neap").json.decode(text) end
  return values
end

return shop
