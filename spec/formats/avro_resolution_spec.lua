local avro = require "spec.support.avro"
local neap = require "neap"
local script = require "spec.support.script"
local failure, mentions, D, null = script.failure, script.mentions, neap.decimal, neap.json.null
local record, enum, fixed, array, with = avro.record, avro.enum, avro.fixed, avro.array, avro.with
local decimal, logical, pass = avro.decimal, avro.logical, avro.pass

local function incompatibility(writer, reader) return avro.codec(writer, reader):incompatibility() end

describe("an Avro reader with another schema than the writer's", function()
  it("gets defaults of every type, in fresh tables", function()
    local reader = record("R", { "bytes", "bytes", default = "\0ÿ" }, { "fixed", fixed("F", 1), default = "é" },
      { "price", decimal(4, 2), default = "ÿ\u{9C}" }, { "nan", "double", default = "NaN" },
      { "low", "float", default = "-Infinity" }, { "whole", "double", default = 1 },
      { "second", { "null", enum("E", "A", "B") }, default = "B" }, { "none", { "null", "int" }, default = null },
      { "inner", record("I", { "list", array { "null", "int" }, default = { 1, null } }), default = {} })
    local codec = avro.codec(record "R", reader)
    local first = codec:decode ""
    assert.is_true(first.nan ~= first.nan and math.type(first.whole) == "float")
    first.nan = nil
    assert.are.same({ bytes = "\0\255", fixed = "\233", price = D "-1.00", low = -math.huge, whole = 1, second = "B",
      inner = { list = { 1, null } } }, first)
    first.inner.list[1] = 2
    assert.are.same({ 1, null }, codec:decode("").inner.list)
  end)

  it("matches a field by its name before an alias, and a type by its full name before its short one", function()
    local reader = record("R", { "b", "int", aliases = { "a" }, default = 0 }, { "a", "int" })
    assert.are.same({ a = 1, b = 0 }, pass({ a = 1 }, record("R", { "a", "int" }), reader))
    local function version(name, n) return record(name, { "v", "int", default = n }) end
    local versions = { version("v1.R", 1), version("v2.R", 2), with(version("v3.S", 3), { aliases = { "R" } }) }
    for name, expected in pairs { ["v2.R"] = 2, ["v3.R"] = 3, ["v4.R"] = 1 } do
      assert.are.same({ v = expected }, pass({}, record(name), versions))
    end
  end)

  it("takes a union's branch of the writer's own type before a promotion", function()
    assert.are.equal("integer", math.type(pass(1, "int", { "double", "int" })))
    assert.are.equal("float", math.type(pass(1, "int", { "null", "double" })))
  end)

  it("skips blocks by their size", function()
    local codec = avro.codec(record("R", { "a", array "int" }, { "b", "int" }), record("R", { "b", "int" }))
    assert.are.same({ b = 7 }, codec:decode "\3\4\2\4\2\6\0\14")
  end)

  it("fails only on the records that it cannot read", function()
    local writer = record("R", { "a", { "null", enum("E", "A", "B") } })
    local codec = avro.codec(writer, record("R", { "a", enum("E", "A") }))
    assert.are.same({ a = "A" }, codec:decode "\2\0")
    mentions(failure(codec.decode, codec, "\2\2"), "in value.a: the reader's E has no symbol B, and no default")
    mentions(failure(codec.decode, codec, "\0"), "in value.a: the writer's null cannot be read as E")
    mentions(failure(pass, "\255", "bytes", "string"), "not UTF-8")
  end)

  it("converts a decimal exactly, or refuses", function()
    assert.are.equal("-1.5000", tostring(pass(-1.5, decimal(4, 2), decimal(6, 4))))
    assert.are.equal("1.5", tostring(pass(1.5, decimal(4, 2), decimal(2, 1))))
    assert.are.equal("1.50", tostring(pass(1.5, decimal(4, 2), logical("bytes", "big-decimal"))))
    assert.are.equal("1.50", tostring(pass(1.5, logical("bytes", "big-decimal"), decimal(4, 2))))
    mentions(failure(pass, 1.55, decimal(4, 2), decimal(4, 1)), "decimal(4,1) cannot hold this decimal(4,2) exactly")
    mentions(failure(pass, 10, decimal(4, 2), decimal(3, 2)), "cannot hold")
    assert.is_nil(incompatibility(decimal(4, 2), decimal(6, 4)))
  end)

  it("converts a time's unit exactly, or refuses", function()
    local millis, nanos = logical("long", "timestamp-millis"), logical("long", "timestamp-nanos")
    assert.are.equal(-5000000, pass(-5, millis, nanos))
    assert.are.equal(-5, pass(-5000000, nanos, millis))
    assert.are.equal(5000, pass(5, logical("int", "time-millis"), logical("long", "time-micros")))
    assert.are.same({ 5, 5 }, { pass(5, "long", nanos), pass(5, nanos, "long") })
    mentions(failure(pass, 5000001, nanos, millis), "timestamp-millis cannot hold this timestamp-nanos exactly")
    mentions(failure(pass, 1 << 50, millis, nanos), "cannot hold")
  end)

  it("is told beforehand of a field that it may fail on", function()
    local millis = logical("long", "timestamp-millis")
    for cause, types in pairs {
      ["the writer's long cannot be read as int"] = { "long", "int" },
      ["the reader's union has no branch for the writer's string"] = { { "int", "string" }, { "int", "null" } },
      ["the writer's I has no field x, and the reader's has no default for it"] = {
        record "I", record("I", { "x", "int" }) },
      ["the writer's A is not the reader's B; if it was renamed, give the reader's an alias"] = {
        record "A", record "B" },
      ["the writer's F has 1 bytes, and the reader's has 2"] = { fixed("F", 1), fixed("F", 2) },
      ["the reader's E has no symbol B, and no default"] = { enum("E", "A", "B"), enum("E", "A") },
      ["the writer's date cannot be read as timestamp-millis"] = { logical("int", "date"), millis },
      ["the writer's string cannot be read as decimal(4,2)"] = { "string", decimal(4, 2) },
      ["the reader's decimal(4,3) cannot hold every value of the writer's decimal(4,2)"] = {
        decimal(4, 2), decimal(4, 3) },
      ["the reader's timestamp-millis cannot hold every value of the writer's timestamp-micros"] = {
        logical("long", "timestamp-micros"), millis },
    } do
      local function order(type) return record("Order", { "lines", array(record("Line", { "item", type })) }) end
      assert.are.equal("field lines.item: " .. cause, incompatibility(order(types[1]), order(types[2])))
    end
  end)

  it("is refused if the pairs of types are too many", function()
    local function ring(space, size)
      local made = { "null", space .. "1.R" }
      for i = size, 1, -1 do
        made = record(space .. i .. ".R", { "next", made }, { "a", "int" }, { "b", "int" })
      end
      return made
    end
    mentions(failure(avro.codec, ring("a", 320), ring("b", 321)), "too many pairs of types")
  end)
end)

describe("a Debezium change event", function()
  local function connect(type, name) return { type = type, ["connect.name"] = name, ["connect.version"] = 1 } end

  local function envelope(space, time)
    local price = with(decimal(10, 2), { ["connect.name"] = "org.apache.kafka.connect.data.Decimal",
      ["connect.parameters"] = { scale = "2", ["connect.decimal.precision"] = "10" }, ["connect.default"] = "\0" })
    local row = record("Value", { "id", { type = "int", ["connect.default"] = 0 }, default = 0 },
      { "price", price, default = "\0" }, { "at", connect("long", "io.debezium.time." .. time) },
      { "state", { { type = "string", ["connect.default"] = "new" }, "null" }, default = "new" },
      { "rank", { type = "int", ["connect.type"] = "int16" } })
    local made = record("Envelope", { "before", { "null", with(row, { ["connect.name"] = "Value" }) }, default = null },
      { "after", { "null", "Value" }, default = null }, { "op", "string" })
    return with(made, { namespace = space, ["connect.name"] = space .. ".Envelope" })
  end

  it("keeps a null in a column that has a default", function()
    local codec = avro.codec(envelope("db.shop.orders", "Timestamp"))
    local bytes = "\0\2\14\2\100\10\2\4\2c"
    assert.are.same({ after = { id = 7, price = D "1.00", at = 5, rank = 2 }, op = "c" }, codec:decode(bytes))
    assert.are.equal(bytes, codec:encode(codec:decode(bytes)))
  end)

  it("is read in the reader's unit after a column's precision changes, from any server", function()
    local event = { after = { at = 5, rank = 2 }, op = "c" }
    assert.are.same({ id = 0, price = D "0.00", at = 5000, rank = 2 },
      pass(event, envelope("eu.shop.orders", "Timestamp"), envelope("us.shop.orders", "MicroTimestamp")).after)
  end)
end)
