local core = require "neap.core"
local neap = require "neap"

local DRAFT_2020 = '"$schema": "https://json-schema.org/draft/2020-12/schema"'

local function writer(schema, files)
  files = files or {}
  files["s.json"] = schema
  return core.new_codec("json_schema", files, "s.json")
end

local function pair(written, read)
  return core.new_codec("json_schema", { ["w.json"] = written, ["s.json"] = read }, "w.json", nil, "s.json")
end

local function accepts(schema, text)
  local codec = pair("{}", schema)
  return (pcall(codec.decode, codec, text))
end

local function fails(expected, call, ...)
  local ok, message = pcall(call, ...)
  assert.is_false(ok)
  assert.matches(expected, message, 1, true)
end

local function refuses(expected, schema, value)
  local codec = writer(schema)
  fails(expected, codec.encode, codec, value)
end

local ORDER = [[{
  "title": "Order", "type": "object", "required": ["id"], "additionalProperties": false,
  "properties": {
  "id": {"type": "integer", "minimum": 1},
  "note": {"anyOf": [{"type": "null"}, {"type": "string", "maxLength": 3}]},
  "lines": {"type": "array", "items": {"$ref": "#/definitions/line"}},
  "labels": {"type": "object"}
  },
  "definitions": {"line": {"properties": {"price": {"multipleOf": 0.01}, "tags": {"type": "array"}}}}
}]]

describe("a value that is written with a JSON Schema", function()
  it("is JSON, with whole numbers as integers", function()
    local order = { id = 7.0, lines = { { price = 19.99 } } }
    assert.equal('{"id":7,"lines":[{"price":19.99}]}', writer(ORDER):encode(order))
  end)

  it("has an empty table as an array only where the schema needs one", function()
    local order = { id = 1, labels = {}, lines = { {}, { tags = {} } } }
    assert.equal('{"id":1,"labels":{},"lines":[{},{"tags":[]}]}', writer(ORDER):encode(order))
    assert.equal("[]", writer('{"oneOf": [{"type": "null"}, {"type": "array"}]}'):encode({}))
    assert.equal("{}", writer('{"oneOf": [{"type": "array"}, {"type": "object"}]}'):encode({}))
    refuses("its length must be at least 1", '{"type": "array", "minItems": 1}', {})
    refuses("expected object, got array", '{"type": "object"}', neap.json.array())
  end)

  it("is refused with the field, the rule and the rule's line", function()
    for message, order in pairs({
      ["value.id does not fit its JSON Schema: it is required (s.json:2)"] = {},
      ["value.id does not fit its JSON Schema: expected integer, got string (s.json:4)"] = { id = "1" },
      ["value.id does not fit its JSON Schema: it must be at least 1 (s.json:4)"] = { id = 0, lines = {} },
      ["value.di does not fit its JSON Schema: the schema does not allow it (s.json:2)"] = { di = 1 },
      ["value.note does not fit its JSON Schema: its length must be at most 3"] = { id = 1, note = "long" },
      ["value.note does not fit its JSON Schema: it fits none of"] = { id = 1, note = 5 },
      ["value.lines[2].price does not fit its JSON Schema: it must be a multiple of 0.01 (s.json:9)"] = {
        id = 1,
        lines = { {}, { price = 0.015 } },
      },
      ["cannot encode value.note as JSON"] = { id = 1, note = print },
    }) do
      refuses(message, ORDER, order)
    end
  end)
end)

describe("a record that is read with a JSON Schema", function()
  it("is validated against the reader's schema, and without one is not", function()
    local codec = pair("{}", ORDER)
    assert.same({ id = 1, note = neap.json.null }, codec:decode('{"id": 1, "note": null}'))
    fails("value.lines does not fit", codec.decode, codec, '{"id": 1, "lines": {}}')
    fails("invalid JSON at byte", codec.decode, codec, '{"id": 1')
    assert.same({ id = 0 }, writer(ORDER):decode('{"id": 0}'))
    assert.is_nil(writer("{}"):decode("null"))
  end)

  it("is judged by the member that is decoded, if a key is there twice", function()
    assert.same({ id = 1 }, pair("{}", ORDER):decode('{"id": 0, "id": 1}'))
    assert.is_false(accepts(ORDER, '{"id": 1, "\\u0069d": 0}'))
  end)

  for _, case in ipairs({
    { '{"maximum": 18446744073709551615}', "18446744073709551615", "18446744073709551616" },
    { '{"exclusiveMinimum": 0.1}', "0.10000000000000000000001", "1e-1" },
    { '{"multipleOf": 0.01}', "123456789012345678901234.56", "123456789012345678901234.561" },
    { '{"type": "integer"}', "1e400", "1.0000000000000000000001" },
    { '{"minimum": 1, "exclusiveMinimum": true}', "2", "1" },
    { '{"pattern": "^\\\\u00e9\\\\d$"}', '"é1"', '"é1\\n"' },
    { '{"type": "string", "format": "date"}', '"no date"', "1" },
    { '{"dependentRequired": {"a": ["b"]}}', '{"b": 1}', '{"a": 1}' },
    { '{"$ref": "#/$defs/a~1b%25", "$defs": {"a/b%": {"type": "null"}}}', "null", "1" },
    { '{"items": {"$ref": "#n"}, "$defs": {"a": {"$anchor": "n", "type": "null"}}}', "[null]", "[1]" },
    { '{"$id": "http://a/b/c", "not": {"$ref": "../d"}, "x": {"$id": "/d", "const": 1}}', "2", "1" },
  }) do
    it(("fits %s as %s, and not as %s"):format(table.unpack(case)), function()
      assert.is_true(accepts(case[1], case[2]))
      assert.is_false(accepts(case[1], case[3]))
    end)
  end

  it("gets the verdict of Python's jsonschema, for random schemas and values", function()
    local python = assert(os.getenv("NEAP_PYTHON"), "run this with scripts/dev/test")
    local peer = assert(io.popen(python .. " spec/formats/json_schema_peer.py 1 400"))
    local verdicts = { [true] = 0, [false] = 0 }
    for line in peer:lines() do
      local trial = neap.json.decode(line)
      local codec = pair("{}", trial.schema)
      for _, case in ipairs(trial.cases) do
        if pcall(codec.decode, codec, case[1]) ~= case[2] then
          error(("%s should be %s for %s"):format(case[1], case[2], trial.schema))
        end
        verdicts[case[2]] = verdicts[case[2]] + 1
      end
    end
    assert.is_true(peer:close())
    assert.is_true(verdicts[true] > 1000 and verdicts[false] > 1000)
  end)
end)

describe("a JSON Schema's files", function()
  it("are found relative to the one that refers to them", function()
    local codec = writer(
      '\xEF\xBB\xBF{"$id": "https://shop.test/s.json",\r\n"items": [{"$ref": "parts/a.json#/$defs/a"},'
        .. '{"$ref": "https://shop.test/id.json"}]}\r\n\r\n',
      { ["parts/a.json"] = '{"$defs": {"a": {"$ref": "../id.json"}}}', ["id.json"] = '{"type": "integer"}' }
    )
    assert.equal("[1,2]", codec:encode({ 1, 2 }))
    fails("value[1] does not fit its JSON Schema: expected integer", codec.encode, codec, { "1", 2 })
    fails("value[2] does not fit its JSON Schema: expected integer", codec.encode, codec, { 1, "2" })
  end)

  it("name their type by the title", function()
    assert.truthy(core.new_codec("json_schema", { a = ORDER }, "a", "Order"))
    fails('title is not "Line"', core.new_codec, "json_schema", { a = ORDER }, "a", "Line")
  end)

  for message, schema in pairs({
    ["s.json:2: invalid JSON"] = '{"type":\n}',
    ["s.json:1: a JSON Schema must be an object"] = "[]",
    ['s.json:2: "type" must be one of'] = '{\n"type": "text"}',
    ['"required" must be an array of strings'] = '{"required": true}',
    ['"multipleOf" must be a number above 0'] = '{"multipleOf": 0.0}',
    ["s.json:1: invalid pattern"] = '{"patternProperties": {"(": {}}}',
    ['d/c.json:1: $ref "back.json": there is no file d/back.json'] = '{"$ref": "d/c.json"}',
    ['$ref "#/none" points at no schema'] = '{"$ref": "#/none"}',
    ['$ref "https://shop.test/a.json" points at no schema'] = '{"$ref": "https://shop.test/a.json"}',
    ["applies itself to the same value"] = '{"anyOf": [{"type": "null"}, {"$ref": "#"}]}',
    ["a registry cannot hold"] = '{"items": {"$ref": "back.json"}}',
    ["means both a.json and d/a.json"] = '{"allOf": [{"$ref": "a.json"}, {"$ref": "d/b.json"}]}',
    ['cannot validate "unevaluatedProperties"'] = "{" .. DRAFT_2020 .. ', "unevaluatedProperties": false}',
    ["nested too deeply"] = ('{"not":'):rep(2000),
  }) do
    it("are refused: " .. message, function()
      fails(message, writer, schema, {
        ["back.json"] = '{"$ref": "s.json"}',
        ["a.json"] = "{}",
        ["d/a.json"] = "{}",
        ["d/b.json"] = '{"$ref": "a.json"}',
        ["d/c.json"] = '{"$ref": "back.json"}',
      })
    end)
  end
end)

describe("validation that could take for ever", function()
  it("gives up on a pattern that backtracks, even under a `not`", function()
    local text, why = ("a"):rep(60) .. "!", "value[1] does not fit its JSON Schema: it takes too much work"
    refuses(why, '{"items": {"pattern": "^(a+)+$"}}', { text })
    refuses("too much work", '{"not": {"pattern": "^(a+)+$"}}', text)
    refuses("too much work", '{"pattern": "[a-z]*[0-9]"}', ("a"):rep(20000))
  end)

  it("gives up on alternatives that multiply", function()
    local levels = { '"40": false' }
    for i = 0, 39 do
      local ref = ('{"$ref": "#/$defs/%d"}'):format(i + 1)
      levels[#levels + 1] = ('"%d": {"anyOf": [%s, %s]}'):format(i, ref, ref)
    end
    refuses("too much work", '{"$ref": "#/$defs/0", "$defs": {' .. table.concat(levels, ",") .. "}}", 1)
  end)

  it("still passes a long string, a long list and the deepest value", function()
    assert.is_true(accepts('{"pattern": "^(a|b)*$"}', '"' .. ("ab"):rep(50000) .. '"'))
    local numbers = {}
    for i = 1, 20000 do
      numbers[i] = i * 7919 % 20011
    end
    assert.is_true(accepts('{"uniqueItems": true}', neap.json.encode(numbers)))
    assert.is_true(accepts('{"items": {"anyOf": [{"$ref": "#"}]}}', ("["):rep(1000) .. ("]"):rep(1000)))
  end)
end)

describe("two JSON Schemas", function()
  it("are equivalent however they are spelt", function()
    local plain = '{"required": ["a", "b"], "properties": {"a": {"type": "number", "maximum": 1}}}'
    local spelt = [[{"description": "x", "properties": {"a": {"$ref": "#/$defs/a"}}, "required": ["b", "a"],
             "$defs": {"a": {"maximum": 1.0, "type": ["integer", "number"]}}}]]
    assert.is_true(pair(plain, spelt):is_equivalent())
    assert.is_true(pair('{"items": {"$ref": "#"}}', '{"items": {"items": {"$ref": "#"}}}'):is_equivalent())
    for from, to in pairs({ ["1}"] = "10}", [', "b"'] = "", number = "integer", ["^{"] = '{"title": "T", ' }) do
      assert.is_false(pair(plain, (plain:gsub(from, to))):is_equivalent())
    end
  end)

  it("are incompatible only where that is certain", function()
    local function why(from, to)
      return pair((ORDER:gsub(from, to)), ORDER):incompatibility()
    end
    assert.is_nil(pair(ORDER, ORDER):incompatibility())
    assert.is_nil(pair('{"type": "integer"}', '{"type": "number"}'):incompatibility())
    assert.is_nil(pair('{"type": "number", "multipleOf": 1}', '{"type": "integer"}'):incompatibility())
    assert.equal("value.id: the reader requires it, and the writer does not", why('%["id"%]', "[]"))
    assert.equal("value.marks: the writer has it, and the reader does not allow it", why("labels", "marks"))
    assert.equal(
      "value.lines[].tags: the writer may give null, and the reader takes only array",
      why('"array"}', '["array", "null"]}')
    )
    assert.matches("enum has a value", pair('{"enum": ["a", "b"]}', '{"enum": ["a"]}'):incompatibility())
  end)
end)
