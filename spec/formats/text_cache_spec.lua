local core = require "neap.core"
local script = require "spec.support.script"

local FILES = {
  avro = [[{"type": "record", "name": "M",
    "fields": [{"name": "a", "type": "string"}, {"name": "b", "type": "string"}]}]],
  protobuf = 'syntax = "proto3"; message M { string a = 1; string b = 2; }',
}

for format in pairs(FILES) do
  describe(("strings that repeat in %s"):format(format), function()
    it("are told from those that differ in any one byte, and are still checked", function()
      local codec = core.new_codec(format, FILES, format)
      for _, size in ipairs { 1, 2, 3, 4, 7, 8, 9, 16, 17, 24, 25, 41, 256, 257 } do
        local usual = ("x"):rep(size)
        local bytes = codec:encode { a = usual, b = usual }
        for at = 1, size do
          local value = { a = usual, b = usual:sub(1, at - 1) .. "y" .. usual:sub(at + 1) }
          local other = codec:encode(value)
          assert.are.equal(usual, codec:decode(bytes).b)
          assert.are.same(value, codec:decode(other))
          codec:decode(bytes)
          script.mentions(script.failure(codec.decode, codec, (other:gsub("y", "\xff"))), "value.b", "not UTF-8")
        end
      end
    end)

    it("are right beside a field that never repeats, and are kept in bounded memory", function()
      local codec = core.new_codec(format, FILES, format)
      collectgarbage()
      local before = collectgarbage "count"
      for i = 1, 10000 do
        local a, b = ("."):rep(200) .. i, ("-"):rep(50) .. i % 5
        local value = codec:decode(codec:encode { a = a, b = b })
        assert(value.a == a and value.b == b, i)
      end
      collectgarbage()
      assert.is_true(collectgarbage "count" - before < 200)
    end)
  end)
end
