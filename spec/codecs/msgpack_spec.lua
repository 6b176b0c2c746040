local json = require("neap").json
local testing = require "neap.testing"

local modules = {
  job = [[return require("neap").application { name = "codecs", task = "copy",
    inputs = { packed = { value = "msgpack" }, text = {} },
    outputs = { packed_copy = { value = "msgpack" }, text_copy = {} }, stores = { kept = {} } }]],
  copy = [[return {
    init = function(self, context) self.kept = context.task:store "kept" end,
    process = function(self, envelope, collector)
      self.kept:put("last", envelope.value)
      collector:send(envelope.stream .. "_copy", nil, self.kept:get "last")
    end }]],
}

local function bytes(hex)
  return (hex:gsub(" ", ""):gsub("..", function(pair) return string.char(tonumber(pair, 16)) end))
end

describe("a value that passes through the msgpack serde and a store", function()
  local job
  before_each(function() job = testing.start("job.lua", { modules = modules }) end)
  after_each(function() job:close() end)

  local function copy(value, options)
    job:send("packed", nil, value, options)
    return job:output("packed_copy")[1]
  end

  it("keeps every distinction that JSON makes", function()
    for _, text in ipairs {
      '{"a":null,"b":[],"c":{},"d":[1,null,"x"]}',
      '{"a\\u0000b":"c\\u0000d"}',
      "[1,1.0,-0.0,0.1,9007199254740993,18446744073709551615,18446744073709551616,-9223372036854775809,1e999]",
      "null",
      "false",
      ("["):rep(1000) .. ("]"):rep(1000),
    } do
      job:send("text", nil, nil, { raw_value = text })
      assert.are.equal(text, job:output("text_copy")[1].raw_value)
    end
  end)

  it("keeps binary strings, keys that are not strings, and floats that JSON lacks", function()
    local value = { [2] = "\xFF\0", ["2"] = -math.huge, [-7] = { "a", n = 1 }, [true] = 1, [0.5] = 2, ["\x80"] = 3 }
    assert.are.same(value, copy(value).value)
    assert.matches("nan", tostring(copy(0 / 0).value))
  end)

  it("is written in the shortest standard form, with sorted keys", function()
    for _, case in ipairs {
      { 0, "00" }, { 127, "7f" }, { 128, "cc 80" }, { 256, "cd 0100" }, { 65536, "ce 00010000" },
      { 1 << 32, "cf 0000000100000000" }, { -32, "e0" }, { -33, "d0 df" }, { -129, "d1 ff7f" },
      { -32769, "d2 ffff7fff" }, { math.mininteger, "d3 8000000000000000" }, { 1.0, "cb 3ff0000000000000" },
      { json.decode "18446744073709551615", "cf ffffffffffffffff" }, { json.null, "c0" }, { false, "c2" },
      { "", "a0" }, { "é", "a2 c3a9" }, { "\xFF", "c4 01 ff" }, { ("a"):rep(32), "d9 20" .. ("61"):rep(32) },
      { {}, "80" }, { json.array {}, "90" }, { { true }, "91 c3" },
      { { b = 1, a = 2, [10] = 3, [9] = 4 }, "84 09 04 0a 03 a161 02 a162 01" },
    } do
      local record = copy(case[1])
      assert.are.equal(bytes(case[2]), record.raw_value)
      assert.are.same(case[1], record.value)
    end
  end)

  it("keeps strings, arrays and maps on both sides of each size class", function()
    for _, size in ipairs { 15, 16, 31, 32, 255, 256, 65535, 65536 } do
      local list, map = {}, {}
      for i = 1, size do
        list[i], map[-i] = i, i
      end
      local value = { ("a"):rep(size), ("\xFF"):rep(size), list, map }
      local read = copy(value).value
      assert.is_true(read[1] == value[1] and read[2] == value[2])
      assert.is_true(json.encode { read[3], read[4] } == json.encode { list, map })
    end
  end)

  it("may come in the wider forms that other writers use", function()
    local wide = "dd 00000005  ca 3fc00000  d3 0000000000000001  db 00000001 61  df 00000000  c5 0001 62"
    assert.are.same({ 1.5, 1, "a", {}, "b" }, copy(nil, { raw_value = bytes(wide) }).value)
  end)

  for _, case in ipairs {
    { "", "the data ends too soon" },
    { "81 a161 92 01", "in value.a[2]: the data ends too soon" },
    { "dd ffffffff", "in value[1]: the data ends too soon" },
    { "db ffffffff 61", "the data ends too soon" },
    { "c1", "a byte that starts no value" },
    { "01 02", "more data after the value" },
    { "81 c0 01", "a key that is not a string" },
    { "81 cb 7ff8000000000000 01", "a key that is not a string" },
    { "d6 ff 00000000", "an extension type" },
    { "d5 4e 315d", "a decimal that is not a number" },
    { ("91"):rep(1001) .. "00", "nested more than 1000 deep" },
  } do
    it(("is refused if it is '%.20s'"):format(case[1]), function()
      assert.error_matches(function() copy(nil, { raw_value = bytes(case[1]) }) end, case[2], 1, true)
    end)
  end
end)
