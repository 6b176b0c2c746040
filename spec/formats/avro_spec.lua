local avro = require "spec.support.avro"
local neap = require "neap"
local script = require "spec.support.script"
local failure, mentions, D, json = script.failure, script.mentions, neap.decimal, neap.json
local record, enum, fixed, array, map, with = avro.record, avro.enum, avro.fixed, avro.array, avro.map, avro.with
local decimal, logical, encode, decode = avro.decimal, avro.logical, avro.encode, avro.decode

local UUID = "00112233-4455-6677-8899-aabbccddeeff"
local DURATION = with(fixed("Span", 12), { logicalType = "duration" })
local FIXED_UUID = with(fixed("Id", 16), { logicalType = "uuid" })
local BIG = logical("bytes", "big-decimal")
local LIST = record("List", { "next", { "null", "List" } })

local function long(number) return encode("long", number) end

describe("an Avro encoder", function()
  it("names the field that does not fit, and why", function()
    for _, case in ipairs {
      { "int", "1", "expected an int, got a string" },
      { "int", 1 << 31, "expected an int, from -2147483648 to 2147483647, got 2147483648" },
      { "long", 1.5, "expected a long, got 1.5" },
      { "long", 2.0 ^ 63, "expected a long, got 9" },
      { "long", D "9223372036854775808", "expected a long, got 9223372036854775808" },
      { "long", json.null, "expected a long, got null" },
      { "long", nil, "this field is missing, and has no default" },
      { "float", 1e39, "expected a float, of at most 3.4e38" },
      { "double", D "1e400", "expected a double, got 1e400" },
      { "double", (1 << 53) + 1, "expected a number that a double holds exactly, got 9007199254740993" },
      { "double", math.maxinteger, "expected a number that a double holds exactly" },
      { { "float", "double" }, -(1 << 53) - 1, "expected a number that a double holds exactly" },
      { "boolean", 0, "expected a boolean, got 0" },
      { "null", false, "expected null, got a boolean" },
      { "string", 1, "expected a string, got 1" },
      { "string", "abcdefgh\255", "the string is not UTF-8" },
      { "string", neap.TOMBSTONE, "expected a string, got neap.TOMBSTONE" },
      { fixed("F", 2), "abc", "expected the 2 bytes of F, got 3" },
      { enum("E", "A", "B"), "a", "the string is no symbol of E; expected A or B" },
      { enum("E", "A", "B"), 1, "expected A or B, got 1" },
      { array "int", { 1, x = 2 }, "expected an array, got a table with other keys" },
      { array "int", { 1, nil, 3 }, "the array has a hole" },
      { map "int", "", "expected a map, got a string" },
      { { "null", "int", "string" }, true, "expected null, int or string, got a boolean" },
      { { "int", "string" }, 1 << 40, "expected an int, from" },
      { decimal(4, 2), 0.125, "expected decimal(4,2), got 0.125, which has more places; use neap.decimal(x):round(2)" },
      { decimal(4, 2), 100, "expected decimal(4,2), got 100, which has too many digits" },
      { decimal(4, 2), 0 / 0, "expected a decimal or a number, got NaN" },
      { logical("string", "uuid"), UUID:sub(2) .. "g", "the string is not a UUID" },
    } do
      local schema = record("R", { "a", array(record("I", { "b", case[1] })) })
      local problem = failure(encode, schema, { a = { { b = case[2] } } })
      mentions(problem, "cannot encode value.a[1].b as Avro: " .. case[3])
    end
    mentions(failure(encode, map "int", { 5 }), "value[1] as Avro: expected a string as a key, got 1")
    mentions(failure(encode, map "int", { ["a b"] = true }), 'value["a b"] as Avro: expected an int')
    mentions(failure(encode, DURATION, { days = -1 }), "value.days as Avro: expected an integer, from 0")
  end)

  it("names a field that the schema lacks, even if another is missing", function()
    local schema = record("shop.Order", { "id", "int" })
    for _, value in ipairs { { id = 1, note = 1, totl = 1 }, { note = 1 } } do
      mentions(failure(encode, schema, value), "cannot encode value.note as Avro: shop.Order has no such field")
    end
    mentions(failure(encode, { record("A", { "a", "int" }), schema }, { id = 1, x = 1 }), "value.x as Avro: shop")
    mentions(failure(encode, DURATION, { day = 1 }), "value.day as Avro: a duration has no such field")
  end)

  it("writes nil as null where it may be, and else as the default", function()
    local schema = record("R", { "a", { "int", "null" }, default = 1 }, { "b", map "int", default = { y = 2, x = 1 } })
    assert.are.equal("\2\4\2x\2\2y\4\0", encode(schema, {}))
    assert.are.equal(encode(schema, {}), encode(schema, { a = json.null, b = { x = 1, y = 2 } }))
  end)

  it("takes what JSON gives for a value", function()
    local schema = record("R", { "a", "long" }, { "b", "long" }, { "c", "double" }, { "d", array(decimal(30, 2)) },
      { "e", array "int" }, { "f", map { "null", "int" } })
    local text = '{"a":3.0,"b":9007199254740993.0,"c":0.1000000000000000000001,'
      .. '"d":[1,0.1,1e3,1.500],"e":{},"f":{"k":null}}'
    assert.are.equal('{"a":3,"b":9007199254740993,"c":0.1,"d":[1.00,0.10,1000.00,1.50],"e":[],"f":{"k":null}}',
      json.encode(avro.pass(json.decode(text), schema)))
  end)

  it("refuses a cycle, and a value past the size limit", function()
    local cycle, shared = {}, ("x"):rep(1 << 20)
    cycle.next = cycle
    mentions(failure(encode, LIST, cycle), "nested more than 1000 deep, or a table contains itself")
    local schema = "string"
    for _ = 1, 30 do
      shared, schema = { shared, shared }, array(schema)
    end
    mentions(failure(encode, schema, shared), "too large: more than 64 MiB")
    shared, schema = {}, record "R0"
    for i = 1, 60 do
      shared, schema = { a = shared, b = shared }, record("R" .. i, { "a", schema }, { "b", "R" .. i - 1 })
    end
    mentions(failure(encode, schema, shared), "too large: more than 1000000 values that take no bytes")
  end)
end)

describe("a union's branch", function()
  local function branch(union, value) return encode(union, value):byte() // 2 + 1 end

  it("is the one that keeps a value best", function()
    local A, AB = record("A", { "a", "int" }), record("AB", { "a", "int" }, { "b", { "null", "int" } })
    for i, case in ipairs {
      { { "double", "long" }, 1 },
      { { "int", "long" }, 1 << 31 },
      { { logical("int", "date"), "long" }, 1 },
      { { "long", "double" }, 1.0 },
      { { "float", "double" }, 0.1 },
      { { "string", "long" }, 1.0 },
      { { "double", decimal(30, 0) }, (1 << 53) + 1 },
      { { "float", decimal(4, 2) }, 0.1 },
      { { "double", decimal(4, 2) }, D "1.5" },
      { { decimal(4, 2), "double" }, D "1.555" },
      { { "bytes", "string" }, "a" },
      { { "string", "bytes" }, "\255" },
      { { "string", enum("E", "A") }, "A" },
      { { enum("E", "A"), "string" }, "B" },
      { { "bytes", fixed("F", 1) }, "a" },
      { { FIXED_UUID, "string" }, UUID:upper() },
      { { "string", "boolean" }, false },
      { { map "int", array "int" }, json.array {} },
      { { array "int", map "int" }, {} },
      { { DURATION, map "int" }, {} },
      { { DURATION, record("N", { "a", "null" }) }, {} },
      { { map "int", A }, { a = 1 } },
      { { A, map "int" }, { a = 1, c = 1 } },
      { { A, AB }, { a = 1, b = 1 } },
      { { AB, A }, { a = 1 } },
      { { A, record("S", { "a", "string" }) }, { a = "1" } },
      { { A, DURATION }, { days = 1 } },
    } do
      assert.are.equal(2, branch(case[1], case[2]), i)
    end
  end)

  it("stays with a decoded record, in any table and schema, while the record fits it", function()
    local made, paid = record("Made", { "id", "int" }), record("Paid", { "id", "int" })
    local event = decode({ made, paid }, "\2\14")
    collectgarbage()
    assert.are.equal("\2\4\14\0", encode(array { "null", made, paid }, { event }))
    assert.are.equal("Paid", neap.type_of(event))
    event.id = "seven"
    assert.are.equal(1, branch({ record("Named", { "id", "string" }), paid }, event))
  end)

  it("is never a guess between two records that hold a table equally", function()
    local made, paid = record("s.Made", { "id", "int" }), record("s.Paid", { "id", "long" })
    local union = { "null", made, record("s.Named", { "id", "string" }), paid, map "int" }
    mentions(failure(encode, union, { id = 7 }), "fits both s.Made and s.Paid", '{ ["s.Paid"] = ... }')
    assert.are.same({ 3, 4 }, { branch(union, { id = "7" }), branch(union, { id = 1 << 40 }) })

    local outer = { record("A", { "in", { made, paid } }, { "n", "int" }),
      record("B", { "in", map "int" }, { "n", "string" }), map { "int", map "int" } }
    mentions(failure(encode, outer, { ["in"] = { id = 7 }, n = 1 }), "value.in as Avro: the table fits both")
    assert.are.equal(2, branch(outer, { ["in"] = { id = 7 }, n = "1" }))
  end)

  it("may be named as in Avro's JSON encoding, where the plain value fits none", function()
    local made, paid = record("s.Made", { "id", "int" }), record("s.Paid", { "id", "int" })
    for i, case in ipairs {
      { { made, paid }, { ["s.Paid"] = { id = 7 } }, "\2\14" },
      { { "null", paid }, { ["s.Paid"] = { id = 7 } }, "\2\14" },
      { { "null", "string" }, { string = "x" }, "\2\2x" },
      { { "string", "bytes" }, { bytes = "x" }, "\2\2x" },
      { { "int", logical("long", "timestamp-millis") }, { long = 1 }, "\2\2" },
      { { "null", array "int" }, { array = { 1 } }, "\2\2\2\0" },
      { { "null", map "int" }, { map = { a = 1 } }, "\2\2\2a\2\0" },
      { { "null", map "int" }, { map = 1 }, "\2\2\6map\2\0" },
      { { "int", record("R", { "int", "int" }) }, { int = 1 }, "\2\2" },
    } do
      assert.are.equal(case[3], encode(case[1], case[2]), i)
    end
    mentions(failure(encode, { made, paid }, { ["s.Paid"] = { id = "7" } }), 'value["s.Paid"].id', "expected an int")
    mentions(failure(encode, { made, paid }, { Paid = { id = 7 } }), "expected s.Made or s.Paid, got a table")
    mentions(failure(encode, { "null", "string" }, { string = "x", int = 1 }), "expected a string, got a table")
  end)

  it("stays with a decoded scalar in its table, while it fits", function()
    local union = { "int", "long", "float", "double", "string", "bytes", enum("E", "A") }
    local codec = avro.codec(record("R", { "a", { "int", "long" } }, { "b", array(union) },
      { "c", map { "string", "bytes" } }))
    local bytes = "\2\2" .. "\8\2\2\4\0\0\0\0\8\2A\10\2A\0" .. "\4\2j\0\2A\2k\2\2A\0"
    local value = codec:decode(bytes)
    collectgarbage()
    assert.are.equal(bytes, codec:encode(value))
    value.b[2] = 0.1
    assert.are.equal(0.1, codec:decode(codec:encode(value)).b[2])
  end)

  it("is found in bounded time, where only the last field of nested records tells", function()
    local function level(name, last, inner) return record(name, { "next", inner }, { "last", last }) end
    local codec = avro.codec(level("A", "int", { "null", "A", level("B", "string", { "null", "A", "B" }) }))
    local innermost = { last = "" }
    local value = innermost
    for _ = 1, 100 do
      value = { next = value, last = "" }
    end
    value.last = 1
    assert.are.same(value, codec:decode(codec:encode(value)))
    innermost.last = true
    mentions(failure(codec.encode, codec, value), "expected an int")
    innermost.next = innermost
    mentions(failure(codec.encode, codec, value), "cannot encode value.next.next")
  end)
end)

describe("an Avro logical type", function()
  it("has the specification's bytes", function()
    for _, case in ipairs {
      { decimal(4, 2), D "-1.28", "\2\128" },
      { decimal(4, 2), D "1.28", "\4\0\128" },
      { decimal(4, 2), D "0.00", "\2\0" },
      { decimal(20), D "18446744073709551616", "\18\1" .. ("\0"):rep(8) },
      { decimal(20), D "-9223372036854775808", "\16\128" .. ("\0"):rep(7) },
      { with(decimal(4, 2), fixed("F", 3)), D "-0.01", "\255\255\255" },
      { BIG, D "-1.280", "\8\4\251\0\6" },
      { BIG, D "1e+200", "\8\2\1\143\3" },
      { FIXED_UUID, UUID, neap.hex.decode((UUID:gsub("-", ""))) },
      { DURATION, { months = 1, days = 2, milliseconds = 0xFFFFFFFF }, "\1\0\0\0\2\0\0\0\255\255\255\255" },
    } do
      assert.are.equal(case[3], encode(case[1], case[2]))
      assert.are.equal(json.encode(case[2]), json.encode(decode(case[1], case[3])))
    end
  end)

  it("is its base if it is unknown or invalid", function()
    for _, schema in ipairs {
      logical("bytes", "colour"),
      logical("bytes", "decimal"),
      logical("bytes", "uuid"),
      decimal(2, 3),
      decimal(2, -1),
      decimal(2, "1"),
      with(decimal(5, 0), fixed("F", 2)),
      with(fixed("F", 2), { logicalType = "uuid" }),
      with(fixed("F", 2), { logicalType = "duration" }),
    } do
      assert.are.equal("ab", avro.pass("ab", schema))
    end
  end)
end)

describe("an Avro decoder", function()
  it("reads several blocks, with or without their sizes", function()
    assert.are.same({ 1, 2, 3, 4 }, decode(array "int", "\3\4\2\4\2\6\1\2\8\0"))
    assert.are.same({ a = 1, b = 2 }, decode(map "int", "\1\6\2a\2\2\2b\4\0"))
  end)

  it("gives the cause, the path and the place of bad bytes", function()
    for _, case in ipairs {
      { "double", "1234", "at byte 2, in value.b: the record ends too soon: this takes 8 bytes, with 4 left" },
      { "string", long(1 << 60), "the record ends too soon" },
      { "string", "\1", "a length is negative" },
      { "string", "\6ab\255", "at byte 5, in value.b: a string is not UTF-8" },
      { "long", ("\255"):rep(9) .. "\2", "a varint has more than 64 bits" },
      { "long", ("\128"):rep(11), "a varint has more than 64 bits" },
      { "int", long(1 << 31), "an int has more than 32 bits" },
      { "boolean", "\2", "a boolean is neither 0 nor 1" },
      { { "null", "int" }, "\4", "the index 2 is out of range: the writer's union has 2 branches" },
      { enum("E", "A", "B"), "\1", "the index -1 is out of range: the writer's E has 2 symbols" },
      { array "int", long(1 << 40), "the record ends too soon: a count of 1099511627776, with 0 bytes left" },
      { array "int", long(math.mininteger) .. "\0", "a count of 9223372036854775808" },
      { array "int", "\1\4\2\0\0", "a block's items do not end where its size says" },
      { map(array "boolean"), "\2\2k\4\0\7", "in value.b.k[2]: a boolean" },
      { decimal(4, 2), long(5000) .. ("\1"):rep(5000), "a decimal has more than 10000 digits" },
      { BIG, "\4\2\1", "the record ends too soon" },
      { "int", "\0\0", "at byte 3: the record goes on after its value" },
    } do
      mentions(failure(decode, record("R", { "a", "int" }, { "b", case[1] }), "\0" .. case[2]), "invalid Avro", case[3])
    end
  end)

  it("refuses every truncation of a record, whether it reads or skips the fields", function()
    local schema = record("R", { "a", map(array { "null", "string" }) }, { "b", "float" }, { "c", DURATION },
      { "d", BIG })
    local bytes = encode(schema, { a = { k = { "text", json.null } }, b = 1, c = {}, d = 1 << 40 })
    for _, codec in ipairs { avro.codec(schema), avro.codec(schema, record "R") } do
      for size = 0, #bytes - 1 do
        mentions(failure(codec.decode, codec, bytes:sub(1, size)), "the record ends too soon")
      end
    end
  end)

  it("bounds depth, and values that take no bytes, whether it reads or skips them", function()
    local doubling = record "R0"
    for i = 1, 60 do
      doubling = record("R" .. i, { "a", doubling }, { "b", "R" .. i - 1 })
    end
    for _, case in ipairs {
      { LIST, ("\2"):rep(999) .. "\0", "nested more than 1000 deep" },
      { record("Endless", { "a", "Endless" }), "", "nested more than 1000 deep" },
      { array "null", long(1 << 40) .. "\0", "too many values" },
      { array(array "null"), long(100) .. (long(900000) .. "\0"):rep(100) .. "\0", "too many values" },
      { doubling, "", "too many values" },
    } do
      local schema = record("Top", { "a", case[1] })
      for _, codec in ipairs { avro.codec(schema), avro.codec(schema, record "Top") } do
        mentions(failure(codec.decode, codec, case[2]), case[3])
      end
    end
    local deepest = ("\2"):rep(999) .. "\0"
    assert.are.equal(deepest, encode(LIST, decode(LIST, deepest)))
    assert.are.equal(1000, #decode(array "null", long(1000) .. "\0"))
  end)
end)
