local avro = require "spec.support.avro"
local neap = require "neap"
local script = require "spec.support.script"
local new_codec = require("neap.core").new_codec
local failure, mentions, json = script.failure, script.mentions, neap.json
local record, enum, fixed, array, with = avro.record, avro.enum, avro.fixed, avro.array, avro.with

local function from_files(schemas, path)
  local files = {}
  for name, schema in pairs(schemas) do
    files[name] = json.encode(schema)
  end
  return new_codec("avro", files, path)
end

describe("an Avro schema", function()
  it("is refused with its file, its field and the cause", function()
    local function field(type, default) return record("shop.Order", { "id", type, default = default }) end
    for cause, schema in pairs {
      ["unknown type Id; define shop.Id before this, or in Id.avsc beside this file"] = field "Id",
      ['array needs an object of its own: "type": {"type": "array", ...}'] = field "array",
      ["expected a type"] = field { type = { type = "int" } },
      ['an array needs "items"'] = field { type = "array" },
      ['a map needs "values"'] = field { type = "map" },
      ["a union cannot be a branch of a union"] = field { "null", { "int" } },
      ["the union's branch long is there twice"] = field { "long", avro.logical("long", "timestamp-millis") },
      ["shop.Order is defined already"] = field(record "Order"),
      ['a type\'s "name" must be a string'] = field { type = "fixed", size = 1 },
      ['"shop.1st" is not valid as a type\'s name'] = field(record "1st"),
      ["int is a primitive type's name"] = field(with(record "int", { namespace = "" })),
      ['the default is not a valid string; for null, the type must be a union with "null"'] =
        field("string", json.null),
      ["the default is not a valid int"] = field("int", 1 << 31),
      ["the default is not a valid float"] = field("float", 1e39),
      ["the default is not a valid bytes"] = field("bytes", "Ā"),
      ["the default is not a valid shop.F"] = field(fixed("F", 2), "é"),
      ["the default is not a valid shop.E"] = field(enum("E", "A"), "B"),
      ["the default is not a valid shop.R"] = field(record("R", { "x", "int" }), {}),
      ["the default is not a valid shop.Order"] = field("Order", {}),
      ["the default is not a valid union"] = field({ "null", "int" }, "1"),
    } do
      mentions(failure(avro.codec, schema), "w.avsc: field id of shop.Order: " .. cause)
    end
    for cause, schema in pairs {
      ["R: the field a is there twice"] = record("R", { "a", "int" }, { "a", "int" }),
      ['R: "a-b" is not valid as a field\'s "name"'] = record("R", { "a-b", "int" }),
      ['R: a record needs "fields"'] = { type = "record", name = "R" },
      ['R: "aliases" must be an array'] = with(record "R", { aliases = "S" }),
      ["E: the symbol A is there twice"] = enum("E", "A", "A"),
      ["E: the default is none of the symbols"] = with(enum("E", "A"), { default = "B" }),
      ['F: a fixed needs a "size"'] = fixed("F", -1),
    } do
      mentions(failure(avro.codec, schema), "w.avsc: " .. cause)
    end
    mentions(failure(new_codec, "avro", { ["a.avsc"] = '{\n"type": "int",\n}' }, "a.avsc"), "a.avsc:3: invalid JSON")
    mentions(failure(new_codec, "avro", {}, "a.avsc"), "a.avsc: there is no such file")
  end)

  it("may be saved with a byte order mark and CRLF", function()
    assert.are.equal(1, new_codec("avro", { a = '\u{FEFF}{"type":\r\n"int"}\r\n\r\n' }, "a"):decode "\2")
  end)

  it("takes a namespace from the name, the attribute, or the enclosing type", function()
    local schema = record("Top", { "a", fixed("F", 1) }, {
      "b",
      with(
        record("x.y.Inner", { "c", fixed("F", 2) }, { "d", with(fixed("F", 3), { namespace = "z" }) }, { "e", "F" },
          { "f", { type = "z.F" } }, { "g", { "null", "Top" } }),
        { namespace = "ignored" }
      ),
    }, { "h", "x.y.F" }, { "i", "F" })
    local value = { a = "1", b = { c = "22", d = "333", e = "22", f = "333" }, h = "22", i = "1" }
    assert.are.equal("12233322333\000221", avro.encode(schema, value))
  end)

  it("is of its outermost type, which may be a union or a primitive", function()
    local files = { a = json.encode { "null", record "a.B" }, b = json.encode(record "a.B") }
    assert.are.equal("\2", new_codec("avro", files, "a"):encode {})
    assert.is_nil(new_codec("avro", files, "a"):decode "\0")
    assert.are.equal("", new_codec("avro", files, "b", "a.B"):encode {})
    mentions(failure(new_codec, "avro", files, "a", "a.B"), "the schema's type is union, not a.B")
    assert.are.equal("\4id", avro.encode("string", "id"))
  end)

  it("is refused past its limits", function()
    local deep = ('{"type":"array","items":'):rep(1001) .. '"int"' .. ("}"):rep(1001)
    mentions(failure(new_codec, "avro", { a = deep }, "a"), "nested more than 1000 deep")
    local wide = ('{"type":"enum","name":"E","symbols":[%s"A"]}'):format(('"A",'):rep(100000))
    mentions(failure(new_codec, "avro", { a = wide }, "a"), "too large: more than 100000")
    mentions(failure(new_codec, "avro", { a = '"int"' .. (" "):rep(8 << 20) }, "a"), "8 MiB of text")
    local doubling = record "R0"
    for i = 1, 40 do
      doubling = record("R" .. i, { "a", doubling, default = {} }, { "b", "R" .. i - 1, default = {} })
    end
    mentions(failure(avro.codec, doubling), "too large: the defaults come to more than 4 MiB")
  end)
end)

describe("a name that an Avro file does not define", function()
  it("is looked for beside it, by its full name and then its short one", function()
    local codec = from_files({
      ["s/order.avsc"] = record("shop.Order", { "to", "Address" }, { "total", "pay.Money" }, { "in", "Country" }),
      ["s/Address.avsc"] = record("shop.Address", { "country", enum("Country", "FI", "SE") }, { "fee", "pay.Money" }),
      ["s/pay.Money.avsc"] = record("pay.Money", { "cents", "long" }),
      ["s/Money.avsc"] = record "other.Money",
    }, "s/order.avsc")
    assert.are.same({ to = { country = "SE", fee = { cents = 2 } }, total = { cents = 3 }, ["in"] = "FI" },
      codec:decode "\2\4\6\0")
  end)

  it("may be defined in several files, if they agree", function()
    local files = {
      top = record("Top", { "a", "A" }, { "b", "B" }),
      ["A.avsc"] = record("A", { "e", enum("E", "X") }),
      ["B.avsc"] = record("B", { "e", enum("E", "X") }),
    }
    assert.are.same({ a = { e = "X" }, b = { e = "X" } }, from_files(files, "top"):decode "\0\0")
    files["B.avsc"] = record("B", { "e", enum("E", "Y") })
    mentions(failure(from_files, files, "top"), "B.avsc: field e of B: E is defined already, in A.avsc")
  end)

  it("is refused if the file defines another, or needs the first", function()
    local files = { ["A.avsc"] = record("x.A", { "b", "B" }), ["B.avsc"] = record "y.B" }
    mentions(failure(from_files, files, "A.avsc"), "A.avsc: field b of x.A: unknown type B; define x.B")
    files["B.avsc"] = record("x.B", { "a", array "A" })
    mentions(failure(from_files, files, "A.avsc"), "B.avsc: field a of x.B: x.A is defined in A.avsc, which needs this")
  end)

  it("is never a path", function()
    mentions(failure(from_files, { a = "s/B", ["s/B.avsc"] = "bad" }, "a"), "a: unknown type s/B")
  end)
end)

describe("two Avro schemas", function()
  local function order(changes)
    local made = record("shop.Order", { "total", changes.total or avro.decimal(9, 2) },
      { changes.name or "n", changes.n or { "int", "null" }, default = changes.default or 1 },
      { "state", changes.state or enum("State", "NEW", "PAID") }, { "parts", array "Order" })
    return with(made, changes.top or {})
  end

  it("are equivalent however they are spelt or split", function()
    local spelt = order { top = { name = "Order", namespace = "shop", doc = "x" }, n = { { type = "int" }, "null" } }
    assert.is_true(avro.codec(order {}, spelt):is_equivalent())
    local files = { whole = json.encode(order {}), split = json.encode(order { state = "shop.State" }) }
    files["State.avsc"] = json.encode(enum("shop.State", "NEW", "PAID"))
    assert.is_true(new_codec("avro", files, "whole", nil, "split"):is_equivalent())
  end)

  it("are not if a name, an order, a logical type or a default differs", function()
    for i, changes in ipairs {
      { top = { name = "other.Order" } },
      { name = "m" },
      { default = 2 },
      { n = { "null", "int" } },
      { n = { avro.logical("int", "date"), "null" } },
      { total = avro.decimal(9, 3) },
      { total = avro.decimal(10, 2) },
      { total = "bytes" },
      { state = enum("State", "PAID", "NEW") },
      { state = with(enum("State", "NEW", "PAID"), { default = "NEW" }) },
    } do
      assert.is_false(avro.codec(order {}, order(changes)):is_equivalent(), i)
    end
  end)
end)
