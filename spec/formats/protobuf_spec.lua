local neap = require "neap"
local support = require "spec.formats.protobuf.support"
local codec, proto2, proto3, f, refuses = support.codec, support.proto2, support.proto3, support.field, support.refuses
local D, json, null = neap.decimal, neap.json, neap.json.null

local function both_ways(schema, value, bytes)
  local c = codec(schema)
  assert.are.equal(bytes, c:encode(value))
  assert.are.same(value, c:decode(bytes))
end

local function cannot_encode(schema, value, expected)
  local c = codec(schema)
  refuses(expected, c.encode, c, value)
end

local function cannot_decode(schema, bytes, expected, reader)
  local c = codec(schema, reader)
  refuses(expected, c.decode, c, bytes)
end

describe("a Protobuf message", function()
  it("has zero values where proto3 has no presence, and nil elsewhere", function()
    local c = codec(proto3 [[int32 n = 1; string s = 2; bool b = 3; double d = 4; E e = 5; repeated int32 list = 6;
      map<string, int32> map = 7; optional int32 maybe = 8; M child = 9; oneof o { int32 x = 10; } enum E { A = 0; }]])
    assert.are.equal('{"b":false,"d":0.0,"e":"A","list":[],"map":{},"n":0,"s":""}', json.encode(c:decode ""))
    assert.are.equal("", c:encode(c:decode ""))
    assert.are.equal("", c:encode { n = null, child = null, list = null })
    assert.are.equal(f(4, -0.0) .. f(8, 0) .. f(10, 0), c:encode { n = 0, d = -0.0, maybe = 0, x = 0 })
  end)

  it("leaves an unset proto2 field nil, whatever its default", function()
    both_ways(proto2 "optional int32 n = 1 [default = 7];", {}, "")
    both_ways(proto2 "optional int32 n = 1 [default = 7];", { n = 7 }, f(1, 7))
  end)

  it("needs its required fields", function()
    local schema = proto2 "optional M child = 1; required int32 id = 2;"
    cannot_encode(schema, { id = 1, child = {} }, "value.child.id as Protobuf: this required field is missing")
    cannot_decode(schema, f(1, "") .. f(2, 1), "in value.child.id: this required field is missing")
  end)

  it("has a decimal for a uint64 that Lua cannot hold", function()
    both_ways(proto3 "uint64 n = 1;", { n = D "18446744073709551615" }, f(1, -1))
    both_ways(proto3 "map<uint64, bool> m = 1;", { m = { [D "9223372036854775808"] = true } },
      f(1, f(1, math.mininteger), f(2, 1)))
  end)

  it("reads repeated numbers packed, unpacked or both", function()
    for _, packed in ipairs { "true", "false" } do
      local c = codec(proto3(("repeated int32 list = 1 [packed = %s];"):format(packed)))
      assert.are.same({ list = { 1, 2, 3, 4 } }, c:decode(f(1, 1) .. f(1, "\2\3") .. f(1, "") .. f(1, 4)))
      assert.are.equal(packed == "true" and f(1, "\1\2") or f(1, 1) .. f(1, 2), c:encode { list = { 1, 2 } })
    end
  end)

  it("reads repeated strings in one run or in several, and refuses a bad one", function()
    local schema = proto3 "repeated string a = 1; int32 n = 2; repeated string z = 16;"
    both_ways(schema, { a = { "x", "", "\n" }, n = 1, z = { "y", "z" } },
      f(1, "x") .. f(1, "") .. f(1, "\n") .. f(2, 1) .. f(16, "y") .. f(16, "z"))
    assert.are.same({ "x", "y" }, codec(schema):decode(f(1, "x") .. f(2, 1) .. f(1, "y")).a)
    cannot_decode(schema, f(1, "x") .. f(1, "\xFF"), "in value.a[2]: a string is not UTF-8")
    cannot_decode(schema, f(1, "x") .. "\n", "the record ends too soon")
  end)

  it("merges the occurrences of a message, and keeps the last of anything else", function()
    local c = codec(proto2 [[optional M child = 1; optional int32 n = 2; repeated int32 list = 3;
      oneof o { M a = 4; int32 b = 5; } optional google.protobuf.Timestamp at = 6;]])
    assert.are.same({ n = 2, list = {}, at = 1002, child = { n = 5, list = { 1, 2 } } },
      c:decode(f(1, f(2, 5), f(3, 1)) .. f(2, 1) .. f(6, f(1, 1)) .. f(1, f(3, 2)) .. f(2, 2) .. f(6, f(2, 2000000))))
    assert.are.same({ list = {}, a = { list = { 9 } } }, c:decode(f(4, f(2, 1)) .. f(5, 1) .. f(4, f(3, 9))))
  end)

  it("writes a map in the order of its keys, which may be spelt as in JSON", function()
    local c = codec(proto3 "map<int32, string> m = 1; map<bool, int32> b = 2;")
    assert.are.equal(f(1, f(1, -1), f(2, "")) .. f(1, f(1, 2), f(2, "x")) .. f(2, f(1, 1), f(2, 0)),
      c:encode { m = { ["2"] = "x", [-1] = "" }, b = { ["true"] = 0 } })
    assert.are.same({ m = { [0] = "", [1] = "new" }, b = {} },
      c:decode(f(1, "") .. f(1, f(1, 1), f(2, "old")) .. f(1, f(2, "new"), f(1, 1))))
  end)

  it("has groups", function()
    both_ways(proto2 "repeated group Item = 1 { optional int32 n = 2; }", { item = { { n = 1 }, {} } },
      "\11" .. f(2, 1) .. "\12\11\12")
  end)

  it("has an enum's first name for a number, or in proto3 the number that it lacks", function()
    local schema = proto3 "E e = 1; enum E { option allow_alias = true; A = 0; C = 1; B = 1; MINUS = -4; }"
    both_ways(schema, { e = "C" }, f(1, 1))
    both_ways(schema, { e = "MINUS" }, f(1, -4))
    both_ways(schema, { e = 9 }, f(1, 9))
    assert.are.equal(f(1, 1), codec(schema):encode { e = "B" })
  end)

  it("may have hundreds of fields", function()
    for _, count in ipairs { 200, 300 } do
      local members, value = "", {}
      for number = 1, count do
        members, value["f" .. number] = members .. ("int32 f%d = %d;"):format(number, number), 0
      end
      value.f70, value.f199 = 1, 2
      both_ways(proto3(members), value, f(70, 1) .. f(199, 2))
    end
  end)

  it("may have fields with long names and large numbers", function()
    local name = ("long"):rep(20)
    both_ways(proto3(("int32 %s = 536870911;"):format(name)), { [name] = 1 }, f(536870911, 1))
  end)

  it("names the field of a value that it cannot hold", function()
    local schema = proto2 [[optional int32 n = 1; optional uint64 u = 2; optional string s = 3; repeated M list = 4;
      map<uint32, E> map = 5; oneof pay { int32 card = 6; int32 cash = 7; } enum E { A = 0; } optional float x = 8;]]
    for expected, value in pairs {
      ["value.list[2].typo as Protobuf: M has no such field"] = { list = { {}, { typo = 1 } } },
      ["value[1] as Protobuf: M has no such field"] = { 1 },
      ["value.n as Protobuf: expected an int32, from -2147483648 to 2147483647, got 2147483648"] = { n = 1 << 31 },
      ["value.n as Protobuf: expected an int32, got 1.5"] = { n = 1.5 },
      ["value.n as Protobuf: expected an int32, got a string"] = { n = "1" },
      ["value.u as Protobuf: expected a uint64, got -1"] = { u = -1 },
      ["value.x as Protobuf: expected a float"] = { x = 1e39 },
      ["value.s as Protobuf: the string is not UTF-8"] = { s = "\xFF" },
      ["value.list[1] as Protobuf: expected a table, got null"] = { list = { null } },
      ["value.list as Protobuf: expected an array"] = { list = { n = 1 } },
      ["value.map[1] as Protobuf: the string names no value of M.E"] = { map = { "B" } },
      ["value.map[1] as Protobuf: M.E has no value with the number 3"] = { map = { 3 } },
      ["value.map[-1] as Protobuf: the key does not fit in a uint32"] = { map = { [-1] = "A" } },
      ["value.cash as Protobuf: the oneof pay already has card set"] = { card = 1, cash = 2 },
      ["value as Protobuf: expected a table, got a string"] = "text",
    } do
      cannot_encode(schema, value, expected)
    end
  end)

  it("has an integer for a double only if that holds it", function()
    both_ways(proto3 "double x = 1;", { x = 1 << 60 }, f(1, 2.0 ^ 60))
    cannot_encode(proto3 "double x = 1;", { x = (1 << 60) + 1 }, "value.x as Protobuf: expected a number that a double")
  end)

  it("is refused if it contains itself, or stands for too much", function()
    local schema, cycle, shared = proto3 "M a = 1; M b = 2; bytes s = 3;", {}, { s = ("x"):rep(1 << 20) }
    cycle.a = cycle
    for _ = 1, 40 do shared = { a = shared, b = shared } end
    cannot_encode(schema, cycle, "nested more than 1000 deep, or a table contains itself")
    cannot_encode(schema, shared, "too large: more than 64 MiB")
  end)
end)

describe("bad Protobuf bytes", function()
  local schema = proto3 [[int32 n = 1; string s = 2; M child = 3; repeated fixed32 list = 4; uint32 u = 5;
    map<string, int32> map = 6;]]

  it("are refused with the cause, the place and the field", function()
    for bytes, expected in pairs {
      ["\8"] = "at byte 2, in value.n: the record ends too soon",
      ["\8" .. ("\xFF"):rep(10) .. "\1"] = "in value.n: a varint has more than 64 bits",
      ["\18\xFF\xFF\xFF\xFF\15x"] = "in value.s: the record ends too soon: this takes 4294967295 bytes, with 1 left",
      [f(3, "\18\5ab") .. f(2, "more")] = "in value.child.s: the record ends too soon",
      [f(3, f(2, "a\xFF"))] = "at byte 6, in value.child.s: a string is not UTF-8",
      [f(4, "12345")] = "in value.list[2]: the record ends too soon",
      [f(1, 1 << 31)] = "in value.n: the number does not fit in int32",
      [f(5, -1)] = "in value.u: the number does not fit in uint32",
      [f(6, f(1, "k"), f(2, 1 << 40))] = "in value.map.k: the number does not fit in int32",
      [f(1, "text")] = "at byte 1, in value.n: field 1 is int32, but the record has a string or a message there",
      ["\0\0\0\0\1"] = "at byte 1: no field can have the number 0",
      [f(1 << 29, 1)] = "no field can have the number 536870912",
      ["\14"] = "there is no wire type 6",
      ["\x7B"] = "group 15 does not end",
      ["\x7B\x74"] = "group 14 ends, but is not open",
      [("\x7B"):rep(5000)] = "groups are nested more than 100 deep",
    } do
      cannot_decode(schema, bytes, expected)
    end
  end)

  it("may nest 1,000 tables deep, and no deeper", function()
    local chain, bytes = proto3 "M child = 3;", ""
    for _ = 2, 1000 do bytes = f(3, bytes) end
    assert.are.equal(bytes, codec(chain):encode(codec(chain):decode(bytes)))
    cannot_decode(chain, f(3, bytes), "nested more than 1000 deep")
    local list = ""
    for _ = 1, 1001 do list = f(6, f(1, list)) end
    cannot_decode(proto3 "google.protobuf.Value v = 1;", f(1, list), "nested more than 1000 deep")
  end)

  it("cannot stand for any number of fields", function()
    local fields = {}
    for number = 2, 5000 do fields[number - 1] = ("optional int32 f%d = %d;"):format(number, number) end
    cannot_decode(proto2("repeated M list = 1;" .. table.concat(fields)), f(1, ""):rep(10000),
      "the record stands for too many fields that it leaves out")
  end)
end)

describe("a well-known type", function()
  local times = proto3 [[google.protobuf.Timestamp at = 1; google.protobuf.Duration took = 2;
    repeated google.protobuf.Timestamp list = 3; map<string, google.protobuf.Duration> map = 4;]]

  it("is whole milliseconds for a Timestamp or a Duration", function()
    both_ways(times, { at = -1, took = -1500, list = { 0 }, map = {} },
      f(1, f(1, -1), f(2, 999000000)) .. f(2, f(1, -1), f(2, -500000000)) .. f(3, ""))
    cannot_encode(times, { at = 1.5 }, "value.at as Protobuf: expected whole milliseconds, got 1.5")
    cannot_encode(times, { at = 1700000000000000 }, "from -62135596800000 to 253402300799999")
    cannot_decode(times, f(1, f(1, 1700000000000)), "in value.at: expected seconds in the range of a")
    cannot_decode(times, f(2, f(2, 1000000000)), "in value.took: expected the nanos of less than a second")
  end)

  it("keeps its part of a millisecond until it is changed", function()
    local c, exact = codec(times), f(1, 5) .. f(2, 1000001)
    local bytes = f(1, exact) .. f(2, f(2, -7)) .. f(3, "") .. f(3, exact) .. f(4, f(1, "k"), f(2, exact))
    local value = c:decode(bytes)
    assert.are.same({ at = 5001, took = 0, list = { 0, 5001 }, map = { k = 5001 } }, value)
    collectgarbage()
    assert.are.equal(bytes, codec(times):encode(value))
    value.at, value.took, value.list[2], value.map.k = 6000, 1000, 6000, 6000
    assert.are.equal(f(1, f(1, 6)) .. f(2, f(1, 1)) .. f(3, "") .. f(3, f(1, 6)) .. f(4, f(1, "k"), f(2, f(1, 6))),
      c:encode(value))
  end)

  it("is the plain value for a wrapper", function()
    local schema = proto3 [[google.protobuf.Int32Value n = 1; google.protobuf.BoolValue b = 2;
      google.protobuf.StringValue s = 3;]]
    both_ways(schema, { n = 0, b = false }, f(1, "") .. f(2, ""))
    both_ways(schema, { s = "x" }, f(3, f(1, "x")))
  end)

  it("is plain data for a Struct, a Value or a ListValue", function()
    local schema, text = proto3 "google.protobuf.Struct s = 1;", '{"s":{"a":[1,2.5,null,"x",[]],"b":{},"c":true}}'
    local function entry(key, value) return f(1, f(1, key), f(2, value)) end
    local list = f(1, f(2, 1.0)) .. f(1, f(2, 2.5)) .. f(1, f(1, 0)) .. f(1, f(3, "x")) .. f(1, f(6, ""))
    local bytes = f(1, entry("a", f(6, list)), entry("b", f(5, "")), entry("c", f(4, 1)))
    assert.are.equal(bytes, codec(schema):encode(json.decode(text)))
    assert.are.equal(text, json.encode(codec(schema):decode(bytes)))
    cannot_encode(schema, { s = { id = (1 << 53) + 1 } }, "value.s.id as Protobuf: expected a number that a double can")
    cannot_encode(schema, { s = { f = print } }, "value.s.f as Protobuf: expected plain data, got a function")
  end)

  it("is nil for a Value that is null, which stays null when it is sent on", function()
    local c, bytes = codec(proto3 "google.protobuf.Value v = 1;"), f(1, f(1, 0))
    assert.are.same({}, c:decode(bytes))
    assert.are.equal(bytes, c:encode(c:decode(bytes)))
    assert.are.equal(bytes, c:encode { v = null })
  end)

  it("is a neap.decimal for either Decimal", function()
    local schema = proto3 "confluent.type.Decimal c = 1; google.type.Decimal g = 2;"
    both_ways(schema, { c = D "-1.29", g = D "1.50" }, f(1, f(1, "\xFF\x7F"), f(2, 3), f(3, 2)) .. f(2, f(1, "1.50")))
    assert.are.equal('{"c":0,"g":0.5}', json.encode(codec(schema):decode(f(1, "") .. f(2, f(1, "+.5")))))
    assert.are.equal(codec(schema):encode { c = 5, g = 5 }, codec(schema):encode { c = 5.0, g = 5.0 })
    cannot_decode(schema, f(2, f(1, "1,5")), "in value.g: the text is not a decimal number")
    cannot_decode(schema, f(1, f(1, ("x"):rep(100000))), "in value.c: a decimal has more than 10000 digits")
  end)

  it("is an ordinary message for Any, FieldMask and Empty", function()
    both_ways(proto3 "google.protobuf.Any a = 1; google.protobuf.FieldMask m = 2; google.protobuf.Empty e = 3;",
      { a = { type_url = "t", value = "v" }, m = { paths = { "p" } }, e = {} },
      f(1, f(1, "t"), f(2, "v")) .. f(2, f(1, "p")) .. f(3, ""))
  end)

  it("is ordinary if it only has the name of one", function()
    both_ways('syntax = "proto3"; package google.protobuf; message Timestamp { string seconds = 1; }',
      { seconds = "x" }, f(1, "x"))
  end)
end)

describe("a field that the reader does not know", function()
  local old = codec(proto2 "optional int32 n = 1; repeated M list = 2; extensions 100 to 200;")
  local UNKNOWN = f(3, 7) .. f(4, "text") .. f(5, 0.5) .. "\x35abcd" .. "\x3B" .. f(1, 1) .. "\x3C" .. f(100, 1)

  it("is out of sight, and is written again with the changed message", function()
    local value = old:decode(UNKNOWN .. f(1, 1) .. f(2, UNKNOWN))
    assert.are.equal('{"list":[{"list":[]}],"n":1}', json.encode(value))
    assert.is_nil(getmetatable(value))
    value.n = 2
    collectgarbage()
    assert.are.equal(f(1, 2) .. f(2, UNKNOWN) .. UNKNOWN, old:encode(value))
    assert.are.equal(f(2, UNKNOWN), old:encode { list = { value.list[1] } })
  end)

  it("is not kept longer than its table", function()
    local bytes = f(9, ("x"):rep(10000))
    collectgarbage()
    local before_kib = collectgarbage "count"
    for _ = 1, 1000 do old:decode(bytes) end
    collectgarbage()
    collectgarbage()
    assert.is_true(collectgarbage "count" - before_kib < 500)
  end)

  it("is not written to a message of another name", function()
    local other = codec 'syntax = "proto2"; message Other { optional int32 n = 1; repeated Other list = 2; }'
    assert.are.equal(f(1, 1), other:encode(old:decode(f(1, 1) .. UNKNOWN)))
  end)

  it("gives way to the table's value, where the output knows the field", function()
    local new = codec(proto3 [[int32 n = 1; repeated M list = 2; int32 single = 3; repeated string many = 4;
      oneof o { double a = 5; int32 b = 6; }]])
    local bytes = f(3, 7) .. f(4, "text") .. f(5, 0.5)
    local value = old:decode(bytes)
    assert.are.equal(bytes, new:encode(value))
    value.single, value.many, value.b = 0, { "mine" }, 1
    assert.are.equal(f(4, "mine") .. f(6, 1), new:encode(value))
    refuses("value.single as Protobuf: the decoded message has a field 3 that is not int32", new.encode, new,
      old:decode(f(3, "text")))
  end)

  it("gives way to another member of its oneof", function()
    local known = proto3 "oneof o { int32 a = 1; }"
    local both = codec(proto3 "oneof o { int32 a = 1; int32 b = 2; }")
    local value = codec(proto3 "oneof o { int32 a = 1; int32 b = 2; }", known):decode(f(2, 5))
    assert.are.same({ b = 5 }, both:decode(codec(known):encode(value)))
    value.a = 1
    assert.are.same({ a = 1 }, both:decode(codec(known):encode(value)))
  end)

  it("may be a number that a proto2 enum lacks", function()
    local c = codec(proto2 [[optional E e = 1; repeated E list = 2 [packed = true]; map<int32, E> map = 3;
      enum E { A = 0; }]])
    local entry = f(3, f(1, 1), f(2, 9))
    local value = c:decode(f(1, 9) .. f(2, "\9\0") .. entry)
    assert.are.same({ list = { "A" }, map = {} }, value)
    assert.are.equal(entry .. f(2, "\0") .. f(1, 9) .. f(2, 9), c:encode(value))
    value.e, value.list, value.map[1] = "A", nil, "A"
    assert.are.equal(entry .. f(1, 0) .. f(3, f(1, 1), f(2, 0)), c:encode(value))
  end)
end)

describe("a reader's schema", function()
  it("gives the names and the types", function()
    local c = codec(proto3 "int32 a = 1; string b = 2; int32 gone = 3;",
      proto3 "int64 x = 1; bytes y = 2; bool new = 4;")
    assert.is_nil(c:incompatibility())
    assert.are.same({ x = -1, y = "b", new = false }, c:decode(c:encode { a = -1, b = "b", gone = 1 }))
  end)

  it("does not read another message", function()
    refuses("the writer's message is Refund, but the reader's is M", codec,
      'syntax = "proto3"; message Refund { int32 n = 1; }', proto3 "int32 n = 1;")
  end)

  it("refuses a value that it would misread, and says so in advance", function()
    for _, case in ipairs {
      { "sint32", "int32", 1, "the writer's is sint32" },
      { "float", "fixed32", 1, "the writer's is float" },
      { "string", "M", "\8\1", "the writer's is string" },
      { "google.protobuf.Duration", "google.protobuf.Timestamp", 1, "the writer's is google.protobuf.Duration" },
      { "repeated int32", "int32", { 1, 2 }, "the writer's is repeated" },
      { "int64", "int32", 1 << 40, "it cannot hold every value of the writer's int64" },
      { "int64", "uint64", -1, "it cannot hold every value of the writer's int64" },
      { "uint64", "int32", D "18446744073709551615", "it cannot hold every value of the writer's uint64" },
      { "fixed32", "sfixed32", 1 << 31, "it cannot hold every value of the writer's fixed32" },
      { "bytes", "string", "\xFF", "it cannot hold every value of the writer's bytes" },
    } do
      local writer, reader, value, reason = table.unpack(case)
      local c = codec(proto3("int32 n = 1; M child = 3;" .. writer .. " x = 2;"),
        proto3("int32 n = 1; M child = 3;" .. reader .. " x = 2;"))
      assert.are.equal(("M.x (field 2, %s): %s"):format(reader, reason), c:incompatibility())
      refuses("in value.child.x: ", c.decode, c, c:encode { child = { x = value } })
      assert.are.equal(1, c:decode(c:encode { n = 1 }).n)
    end
  end)

  it("cannot require what the writer may leave out, or join what it may set together", function()
    assert.matches("M.n (field 1, int32): it is required",
      codec(proto2 "", proto2 "required int32 n = 1;"):incompatibility(), 1, true)
    assert.matches("it is in a oneof, but the writer may set it beside a",
      codec(proto3 "int32 a = 1; int32 b = 2;", proto3 "oneof o { int32 a = 1; int32 b = 2; }"):incompatibility())
  end)
end)
