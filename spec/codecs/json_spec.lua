local json = require("neap").json

local function refusal(fn, argument)
  local succeeded, message = pcall(fn, argument)
  assert.is_false(succeeded)
  return message
end

local function nested(depth)
  return ("["):rep(depth) .. ("]"):rep(depth)
end

describe("JSON that is decoded and encoded", function()
  for _, text in ipairs {
    '{"a":null,"b":[],"c":{},"d":[1,null,"x"]}',
    '{"id":9007199254740993}',
    '{"n":18446744073709551615}',
    '{"x":7.6}',
    '{"a\\u0000b":"c\\u0000d"}',
    '{"":"","1":"a","2":"b"}',
    "[9223372036854775807,-9223372036854775808,9223372036854775808,-9223372036854775809]",
    "[1.0,0.1,-0.0,0.0001,1e-5,1e+16,1000000000000000.0,0.30000000000000004,5e-324,1.7976931348623157e+308]",
    "[1e999,-1E+999,1e-999,1e99999999999999999999999]",
    '["é日😀","\\"\\\\\\b\\f\\n\\r\\t\\u001f/"]',
    "false",
    "null",
  } do
    it("stays " .. text, function()
      assert.are.equal(text, json.encode(json.decode(text)))
    end)
  end

  it("may be nested 1,000 deep", function()
    assert.are.equal(nested(1000), json.encode(json.decode(nested(1000))))
  end)

  it("keeps an array that a script has emptied an array", function()
    local list = json.decode "[1]"
    table.remove(list)
    assert.are.equal("[]", json.encode(list))
  end)

  it("keeps strings of every length, with an escape or a wide character at every place", function()
    for length = 0, 40 do
      for place = 0, length do
        for _, special in ipairs { '"', "\0", "é" } do
          local text = ("x"):rep(place) .. special .. ("y"):rep(length - place)
          assert.are.same({ [text] = text }, json.decode(json.encode { [text] = text }))
        end
      end
    end
  end)

  it("tells apart many keys that differ in one byte", function()
    local object = {}
    for length = 1, 20 do
      for place = 1, length do
        for _, letter in ipairs { "a", "b", "c", "d" } do
          object[("a"):rep(place - 1) .. letter .. ("a"):rep(length - place)] = length * 100 + place
        end
      end
    end
    local text = json.encode(object)
    assert.are.same({ object, object }, json.decode(("[%s,%s]"):format(text, text)))
  end)

  it("keeps its meaning for each document that JSONTestSuite says must be accepted", function()
    local folder = "../shared/data/json-accept"
    if not io.open(folder) then return pending("there is no " .. folder) end
    local listing <close> = assert(io.popen("ls " .. folder .. "/y_*"))
    local documents = {}
    for path in listing:lines() do
      local file <close> = assert(io.open(path, "rb"))
      local text = file:read "a"
      documents[#documents + 1] = ("[%s,%s]"):format(text, json.encode(json.decode(text)))
    end
    assert.are.equal(95, #documents)

    local path = os.tmpname()
    finally(function() os.remove(path) end)
    assert(io.open(path, "wb")):write(table.concat(documents, "\n")):close()
    local judge <close> = assert(io.popen("jq -c 'if .[0] == .[1] then 1 else . end' " .. path))
    assert.are.equal(("1\n"):rep(95), judge:read "a")
  end)
end)

describe("json.decode", function()
  it("gives ordinary tables", function()
    local value = json.decode '{"list":[10,null,30],"only":{"key":true}}'
    assert.are.equal(3, rawlen(rawget(value, "list")))
    assert.are.same({ "key", true }, { next(value.only) })
    assert.is_nil(getmetatable(value))
  end)

  it("tells integers from floats", function()
    assert.are.equal("integer", math.type(json.decode "100"))
    assert.are.equal("float", math.type(json.decode "100.0"))
    assert.are.equal("float", math.type(json.decode "1e2"))
  end)

  it("gives a truthy null", function()
    assert.are.equal(json.null, json.decode "null")
    assert.is_truthy(json.null)
    assert.are.equal("null", tostring(json.null))
  end)

  it("keeps the digits of a number that Lua cannot hold", function()
    local big = json.decode "123456789012345678901234567890"
    assert.are.equal("123456789012345678901234567890", tostring(big))
    assert.is_true(big == json.decode "123456789012345678901234567890")
    assert.is_false(big == json.decode "123456789012345678901234567891")
    assert.is_false(big == json.null)
  end)

  it("skips a byte order mark, and takes the last of a repeated key", function()
    assert.are.same({ a = 2 }, json.decode '\xEF\xBB\xBF {"a":1,"a":2}\r\n')
  end)

  it("keeps the order of a long array", function()
    for length = 14, 35 do
      local list = {}
      for i = 1, length do
        list[i] = i
      end
      assert.are.same(list, json.decode("[" .. table.concat(list, ",") .. "]"))
    end
  end)

  it("can be used by a finalizer that runs in the middle of it", function()
    local finalized = 0
    local litter = { __gc = function() finalized = finalized + #json.decode '[{"inner\\n":1}]' end }
    for i = 1, 5000 do
      setmetatable({}, litter)
      assert.are.equal("x\t" .. i, json.decode(('{"k%d":"x\\t%d"}'):format(i, i))["k" .. i])
    end
    collectgarbage()
    assert.are.equal(5000, finalized)
  end)

  for _, case in ipairs {
    { '{"n": 004}', "at byte 7, in value.n: a number with a leading zero" },
    { '{"a":[1,{"b c":"\x80"}]}', 'at byte 17, in value.a[2]["b c"]: invalid UTF-8' },
    { '"\xED\xA0\x80"', "invalid UTF-8" },
    { '["\\ud800x"]', "in value[1]: half of a surrogate pair" },
    { '"a\nb"', "unescaped control character" },
    { '"\\x"', "invalid escape" },
    { '{"a":1,}', "at byte 8: expected a string" },
    { "[1,]", "at byte 4, in value[2]: expected a value" },
    { '{"a" 1}', "expected ':'" },
    { '{"a":[1', "in value.a: the text ends too soon" },
    { "{} {}", "at byte 4: more text after the value" },
    { "1\0", "more text after the value" },
    { "NaN", "expected a value" },
    { "", "the text is empty" },
    { nested(1001), "nested more than 1000 deep" },
    { ('{"a":'):rep(1000000), "in value.a.a.a" },
  } do
    it("says " .. case[2], function()
      assert.matches(case[2], refusal(json.decode, case[1]), 1, true)
    end)
  end
end)

describe("json.encode", function()
  it("sorts keys by byte, however the table was built", function()
    local forwards, backwards, members = {}, {}, {}
    for i = 1, 26 do
      forwards[string.char(96 + i)], backwards[string.char(123 - i)] = i, 27 - i
      members[i] = ('"%c":%d'):format(96 + i, i)
    end
    assert.are.equal("{" .. table.concat(members, ",") .. "}", json.encode(forwards))
    assert.are.equal(json.encode(forwards), json.encode(backwards))
    assert.are.equal('{"":1,"B":2,"a":3,"ab":4,"é":5}', json.encode { ["é"] = 5, ab = 4, a = 3, B = 2, [""] = 1 })
  end)

  it("writes an empty table as an object, unless it is marked", function()
    assert.are.equal("[{},[],[]]", json.encode { {}, json.array {}, json.array() })
  end)

  it("writes a sparse or mixed table as an object", function()
    assert.are.equal('{"2":"a","5":"b"}', json.encode { [2] = "a", [5] = "b" })
    assert.are.equal('{"1":1,"3":3}', json.encode(json.array { 1, nil, 3 }))
    assert.are.equal('{"1":"a","n":1}', json.encode { "a", n = 1 })
    assert.are.equal('{"-1":0,"1.5":0,"10":0,"9":0}', json.encode { [9] = 0, [10] = 0, [1.5] = 0, [-1] = 0 })
  end)

  it("writes a shared subtable each time", function()
    local shared = { 1 }
    assert.are.equal('{"a":[1],"b":{"c":[1]}}', json.encode { a = shared, b = { c = shared } })
  end)

  it("writes a large shared subtable as it is now, and minds its depth each time", function()
    local text = ("x"):rep(5000)
    local shared = { { text } }
    assert.are.equal(('[[["%s"]],[["%s"]]]'):format(text, text), json.encode { shared, shared })
    shared[1][1] = "changed"
    assert.are.equal(('[["%s"],[["changed"]]]'):format(text), json.encode { { text }, shared })

    local deep = { text, json.decode(nested(998)) }
    assert.is_string(json.encode { deep, deep })
    assert.matches("nested more than 1000 deep", refusal(json.encode, { deep, { deep } }))
  end)

  it("reads tables raw", function()
    local guarded = setmetatable({ 1 }, { __index = error, __len = error, __pairs = error })
    assert.are.equal("[1]", json.encode(guarded))
    assert.matches("a metatable of its own", refusal(json.array, guarded))
  end)

  local cycle = { list = {} }
  cycle.list[1] = cycle

  local long_cycle = {}
  local link = long_cycle
  for i = 1, 60 do
    link.next = { far = link.far or (i == 41 and link) or nil }
    link = link.next
  end

  for _, case in ipairs {
    { { name = "\x80" }, "value.name as JSON: invalid UTF-8 at byte 1 of the string" },
    { { user = { ["\xFF"] = 1 } }, 'value.user["\\xFF"] as JSON: invalid UTF-8 at byte 1 of the key' },
    { { rates = { 1, 0 / 0 } }, "value.rates[2] as JSON: JSON has no NaN" },
    { math.huge, "value as JSON: JSON has no infinity" },
    { { on = print }, "value.on as JSON: a function is not plain data" },
    { { io.stdout }, "value[1] as JSON: a userdata is not plain data" },
    { { [true] = 1 }, "value[true] as JSON: a key must be a string or a finite number" },
    { { a = { [{}] = 1 } }, "value.a as JSON: it has a table as a key" },
    { { "a", ["1"] = "b" }, "both as a number and as a string" },
    { cycle, "value.list[1] as JSON: a cycle" },
    { long_cycle, "as JSON: a cycle" },
    { { json.decode(nested(1000)) }, "nested more than 1000 deep" },
  } do
    it("says " .. case[2], function()
      assert.matches(case[2], refusal(json.encode, case[1]), 1, true)
      assert.are.equal('{"a":1}', json.encode { a = 1 })
    end)
  end

  it("refuses a small table that unfolds into an endless document", function()
    local of_tables, of_text = {}, { ("x"):rep(100000) }
    for _ = 1, 100 do
      of_tables, of_text = { of_tables, of_tables }, { a = of_text, b = of_text }
    end
    assert.matches("too large: more than 64 MiB", refusal(json.encode, of_tables))
    assert.matches("too large: more than 64 MiB", refusal(json.encode, of_text))
  end)
end)
