local core = require "neap.core"
local neap = require "neap"
local support = require "spec.formats.protobuf.support"
local codec, proto2, proto3, f, refuses = support.codec, support.proto2, support.proto3, support.field, support.refuses

local SYNTAX = 'syntax = "proto3";\n'

local function load(files, path, message) return core.new_codec("protobuf", files, path or "a.proto", message) end
local function refused(text, expected) refuses(expected, load, { ["a.proto"] = text }) end

-- A FileDescriptorProto with one message, whose one field is called n.
local function descriptor(name, message, field_type, ...)
  return f(1, name) .. f(4, f(1, message), f(2, f(1, "n"), f(3, 1), f(4, 1), field_type)) .. table.concat { ... }
end
local INT32 = f(5, 5)

describe("a .proto file", function()
  it("gives its first message, or the one that is named", function()
    local files = { ["a.proto"] = SYNTAX .. "package p; message A { message In { bool b = 1; } int32 n = 1; }" }
    assert.are.same({ n = 0 }, load(files):decode "")
    assert.are.same({ b = false }, load(files, nil, "p.A.In"):decode "")
    refuses("a.proto: the file itself defines no message A; it has p.A, p.A.In", load, files, nil, "A")
    refused(SYNTAX .. "enum E { A = 0; }", "a.proto: the file defines no message")
  end)

  it("may have a byte order mark, CRLF, and no syntax", function()
    local c = load { ["a.proto"] = "\xEF\xBB\xBF// é\r\nmessage A {\r\n  optional int32 n = 1;\r\n}\r\n\r\n" }
    assert.are.same({}, c:decode "")
  end)

  it("may have any options, extensions and services", function()
    local c = load { ["a.proto"] = SYNTAX .. [[import "google/protobuf/descriptor.proto"; import "confluent/meta.proto";
      option (mine) = { a: { b: [1, 2] } }; extend google.protobuf.FileOptions { A mine = 50000; }
      message A { repeated int32 n = 1 [(confluent.field_meta).tags = "PII", debug_redact = true, packed = false]; }
      service S { rpc Get(A) returns (A); }]] }
    assert.are.equal(f(1, 5), c:encode { n = { 5 } })
  end)

  it("may have fields that differ only in their underscores", function()
    assert.are.same({ user_name = "a", username = "b" },
      codec(proto3 "string user_name = 1; string username = 2;"):decode(f(1, "a") .. f(2, "b")))
  end)

  it("is refused with its line", function()
    refused(SYNTAX .. "message A {\n  int32 n = 1\n}", 'a.proto:4: Expected ";"')
    refused(SYNTAX .. "message A {\n\n  Missing m = 1; }", 'a.proto:4: "Missing" is not defined')
    refused(SYNTAX .. "message A { int32 a = 1;\n int32 b = 1; }", "a.proto:3: Field number 1 has already been used")
    refused(SYNTAX .. "message A { int32 a = 1;\n int32 a = 2; }", "a.proto:3: two fields are called a")
    refused(SYNTAX .. "message A { reserved 2 to 4;\n int32 a = 4; }", "a.proto:3: 4 is a reserved number")
    refused(SYNTAX .. "enum E { reserved 1; A = 0;\n B = 1; }", "a.proto:3: 1 is a reserved number")
    refused("message A { repeated group G = 1 { option map_entry = true; } }",
      "a.proto: A.g: a group cannot be a map's")
    refused('// New.\nedition = "2023";', "a.proto:2: Protobuf editions are not supported")
    refused('{"type": "record"}', "a.proto:1: Expected top-level statement")
    refuses("a.proto: there is no such file", load, {})
  end)

  it("is refused if it is too deep, too long or too large", function()
    refused(("message A {"):rep(100000), "a.proto:1: nested more than 64 deep")
    refused(("message A { optional E e = 1 [default = }];"):rep(50000), "a.proto:1: nested more than 64 deep")
    refused(proto3(("optional int32 n = 1;"):rep(50000)), "a.proto:1: two fields are called n")
    refused(proto3(("optional ;"):rep(50000)), "a.proto:1: Expected type name")
    refused("package " .. ("a."):rep(100000) .. "a;", "a.proto:1: the package's name is too long")
    refused("message " .. ("A"):rep(501) .. " {}", "a.proto:1: a name is longer than 500 bytes")
    refused((" "):rep(5 << 20), "a.proto: a schema with its imports may have at most 4 MiB")
    assert(load { ["a.proto"] = "message A { reserved " .. ("1,"):rep(50000) .. "1; }" })
  end)
end)

describe("an import", function()
  local function file(name, ...)
    local text = SYNTAX
    for _, import in ipairs { ... } do text = text .. ('import "%s";\n'):format(import) end
    return text .. ("message %s { int32 n = 1; }"):format(name)
  end

  it("is found beside its file, in a folder above, or in the job's", function()
    local c = load({
      ["protos/shop/a.proto"] = SYNTAX .. [[import "b.proto"; import "common/c.proto"; import "d.proto";
        message A { B b = 1; C c = 2; D d = 3; Public p = 4; }]],
      ["protos/shop/b.proto"] = file("B", "common/c.proto"),
      ["protos/common/c.proto"] = file "C" .. 'import public "public.proto";',
      ["protos/common/public.proto"] = file "Public",
      ["d.proto"] = file "D",
    }, "protos/shop/a.proto")
    assert.are.same({ p = { n = 1 } }, c:decode(f(4, f(1, 1))))
  end)

  it("needs no file if a registry's clients have it built in", function()
    local text = SYNTAX
    for name in ([[type/calendar_period type/color type/date type/datetime type/dayofweek type/decimal type/expr
      type/fraction type/interval type/latlng type/localized_text type/money type/month type/phone_number
      type/postal_address type/quaternion type/timeofday protobuf/api protobuf/type
      protobuf/source_context]]):gmatch "%S+" do
      text = text .. ('import "google/%s.proto";'):format(name)
    end
    local c = load { ["a.proto"] = text .. [[import "confluent/types/decimal.proto";
      import "confluent/type/variant.proto";
      message A { google.type.Money m = 1; google.type.Interval i = 2; confluent.type.Decimal d = 3; }]] }
    assert.are.same({ m = { currency_code = "EUR", units = 0, nanos = 0 }, i = { end_time = 1000 } },
      c:decode(f(1, f(1, "EUR")) .. f(2, f(2, f(1, 1)))))
  end)

  it("is refused if it is missing, faulty, circular or ambiguous", function()
    refused(file("A", "b.proto"), 'a.proto:2: the import "b.proto" is not beside this file')
    refuses('b.proto:2: Expected "{"', load,
      { ["a.proto"] = file("A", "b.proto"), ["b.proto"] = SYNTAX .. "message B;" })
    refuses('b.proto:2: the import "a.proto" imports this file in turn', load,
      { ["a.proto"] = file("A", "b.proto"), ["b.proto"] = file("B", "a.proto") })
    refuses('x/b.proto:2: the import "c.proto" is also the name of a different file', load, {
      ["a.proto"] = file("A", "c.proto", "x/b.proto"), ["x/b.proto"] = file("B", "c.proto"),
      ["c.proto"] = file "C", ["x/c.proto"] = file "Other",
    })
    local chain = {}
    for i = 1, 200 do chain[i .. ".proto"] = file("M" .. i, (i + 1) .. ".proto") end
    refuses("is more than 100 imports deep", load, chain, "1.proto")
  end)
end)

describe("a descriptor", function()
  local inner = descriptor("inner.proto", "Inner", INT32)
  local outer = descriptor("outer.proto", "Outer", f(5, 11) .. f(6, ".Inner"), f(3, "inner.proto"))

  it("may be in base64, as a registry has it", function()
    assert.are.same({ n = 1 }, load { ["a.proto"] = neap.base64.encode(inner) }:decode(f(1, 1)))
    refused(neap.base64.encode(inner .. f(12, "editions")), "a.proto: Protobuf editions are not supported")
    refused(neap.base64.encode(descriptor("x", "A", f(6, ".Gone"))), 'a.proto: A.n: ".Gone" is not defined')
  end)

  it("may be a set of files, of which the last is the schema", function()
    for _, path in ipairs { "a.desc", "a.pb", "a.binpb" } do
      assert.are.same({ n = { n = 1 } }, load({ [path] = f(1, inner) .. f(1, outer) }, path):decode(f(1, f(1, 1))))
    end
    refuses('a.pb: outer.proto: the import "inner.proto" is not in the set', load, { ["a.pb"] = f(1, outer) }, "a.pb")
    refuses("a.pb: this is not a FileDescriptorSet", load, { ["a.pb"] = proto3 "" }, "a.pb")
  end)
end)

describe("two schemas", function()
  local MEMBERS = "optional int32 n = 1 [default = 16]; map<string, E> m = 2; repeated int32 l = 3; enum E { A = 0; }"

  it("are equivalent however they are spelt", function()
    assert.is_true(codec(proto2(MEMBERS), [[message M { enum E { A = 0; } // As a registry may print it.
      repeated .M.MEntry m = 2; repeated int32 l = 3; optional int32 n = 1 [default = 0x10, deprecated = true];
      message MEntry { option map_entry = true; optional string key = 1; optional E value = 2; } }]]):is_equivalent())
  end)

  it("differ in anything that changes bytes or values", function()
    for from, to in pairs {
      ["int32 n"] = "sint32 n", [" n "] = " x ", ["= 1 "] = "= 9 ", ["16"] = "17", optional = "required",
      ["= 3"] = "= 3 [packed = true]", ["A = 0;"] = "A = 0; B = 1;", ["string"] = "int32",
      ["enum"] = "message In {} enum",
    } do
      assert.is_false(codec(proto2(MEMBERS), proto2((MEMBERS:gsub(from, to)))):is_equivalent(), to)
    end
    assert.is_false(codec(proto2 "message A {} message B {}", proto2 "message B {} message A {}"):is_equivalent())
  end)
end)
