local avro = require "spec.support.avro"
local neap = require "neap"
local protobuf = require "spec.formats.protobuf.support"
local script = require "spec.support.script"
local f = protobuf.field

describe("an error of a codec", function()
  it("has a message's data only as private, even where it was misread as a length or an index", function()
    local SECRET = 4242424
    local long = avro.encode("long", SECRET)
    local message = protobuf.codec(protobuf.proto2 [[optional E e = 1; optional google.protobuf.Timestamp at = 2;
      optional string s = 3; enum E { A = 0; }]])
    for i, case in ipairs {
      { message, "encode", { e = "4242424" } },
      { message, "encode", { e = SECRET } },
      { message, "encode", { s = SECRET } },
      { message, "decode", f(2, f(1, SECRET * 1000000)) },
      { message, "decode", f(2, f(2, SECRET * 1000)) },
      { message, "decode", "\26" .. protobuf.varint(SECRET) },
      { message, "decode", f(SECRET * 1000, 1) },
      { message, "decode", protobuf.varint(SECRET << 3 | 3) },
      { message, "decode", protobuf.varint(SECRET << 3 | 4) },
      { avro.codec(avro.enum("E", "A")), "encode", "4242424" },
      { avro.codec(avro.enum("E", "A")), "decode", long },
      { avro.codec(avro.enum("E", "S4242424"), avro.enum("E", "A")), "decode", "\0" },
      { avro.codec "string", "decode", long },
      { avro.codec(avro.array "int"), "decode", long },
    } do
      local codec = case[1]
      script.failure(message.encode, message, { s = 0.5 }) -- So that no earlier case's data counts.
      local public = script.failure(codec[case[2]], codec, case[3]):gsub(codec:private_data(), "", 1)
      assert.is_nil(public:find "4242424", i)
    end
  end)
end)

describe("a finalizer that runs as its code is unloaded", function()
  after_each(script.close_all)

  for format, schema in pairs {
    avro = '{"type": "record", "name": "M", "fields": [{"name": "n", "type": "long"}]}',
    protobuf = protobuf.proto3 "int64 n = 1;",
  } do
    it("is refused the codec of " .. format, function()
      local path = os.tmpname()
      finally(function() os.remove(path) end)
      local job = script.start { job = { inputs = { events = { value = neap[format] { schema = "m" } } } },
        files = { m = schema }, modules = { task = ([[
          KEPT = setmetatable({}, { __gc = function(kept)
            io.open(%q, "w"):write(select(2, pcall(function() return kept.last.value.n end))):close()
          end })
          return { process = function(_, envelope)
            KEPT.first, KEPT.last = KEPT.last and KEPT.last.value, envelope
          end }]]):format(path) } }
      job:send("events", nil, { n = 1 })
      job:send("events", nil, { n = 2 })
      script.close_all()
      local file <close> = assert(io.open(path))
      script.mentions(file:read "a", "the job's code is being unloaded")
    end)
  end
end)
