local core = require "neap.core"
local neap = require "neap"
local script = require "spec.support.script"

local function writer(schema, files)
  files = files or {}
  files["s.json"] = schema
  return core.new_codec("json_schema", files, "s.json")
end

local function fails(expected, ...) script.mentions(script.failure(...), expected) end

describe("a value with a JSON Schema", function()
  local codec = writer '{"title": "Order", "required": ["id"], "properties": {"id": {"maximum": 18446744073709551615}}}'

  it("is written as JSON, with whole numbers as integers", function()
    local order = { id = 7.0, price = neap.decimal "19.99", tags = neap.json.array() }
    assert.equal('{"id":7,"price":19.99,"tags":[]}', codec:encode(order))
    fails("cannot encode value.id as JSON", codec.encode, codec, { id = print })
  end)

  it("is read as JSON", function()
    assert.same({ id = 1, note = neap.json.null }, codec:decode '{"id": 1, "note": null}')
    assert.is_nil(codec:decode "null")
    fails("invalid JSON at byte", codec.decode, codec, '{"id": 1')
  end)

  it("is not validated", function()
    assert.same({ other = 1 }, codec:decode(codec:encode { other = 1 }))
  end)
end)

describe("a JSON Schema", function()
  it("names its type by its title", function()
    local files = { a = '{"title": "Order"}' }
    assert.truthy(core.new_codec("json_schema", files, "a", "Order"))
    fails('title is not "Line"', core.new_codec, "json_schema", files, "a", "Line")
  end)

  it("is equivalent to one that is spelt otherwise, if the files that they refer to are too", function()
    local function is_equivalent(root, part)
      local files = {
        ["a/s.json"] = '{"title": "T", "items": {"$ref": "parts/p.json#/items"}}',
        ["a/parts/p.json"] = '{"items": {"$ref": "q.json"}}',
        ["a/parts/q.json"] = '{"maximum": 100}',
        ["b/t.json"] = root,
        ["b/parts/p.json"] = '{"items":{"$ref":"q.json"}}',
        ["b/parts/q.json"] = part,
      }
      return core.new_codec("json_schema", files, "a/s.json", nil, "b/t.json"):is_equivalent()
    end
    local root = '\xEF\xBB\xBF{"items": {"$ref": "parts/p.json#/items"},\r\n"title": "\\u0054"}\r\n\r\n'
    assert.is_true(is_equivalent(root, '{"maximum": 1e2}'))
    assert.is_false(is_equivalent(root, '{"maximum": 101}'))
    assert.is_false(is_equivalent(root:gsub("0054", "0055"), '{"maximum": 100}'))
  end)

  it("needs no file for a URL, for itself, for an $id within it, or for a $ref in an example", function()
    local codec = writer [[{
      "allOf": [{"$ref": "https://shop.test/a.json"}, {"$ref": "#/x"}, {"$ref": "s.json#/x"}, {"$ref": "b.json"}],
      "x": {"$id": "b.json"}, "examples": [{"$ref": "none.json"}]
    }]]
    assert.equal("1", codec:encode(1))
  end)

  for message, schema in pairs {
    ["s.json:2: invalid JSON"] = '{"type":\n}',
    ["s.json:1: a JSON Schema must be an object"] = "[]",
    ["s.json:1: invalid JSON: maximum parsing depth"] = ('{"not":'):rep(5000),
    ['s.json: $ref "none.json": there is no file none.json'] = '{"properties": {"enum": {"$ref": "none.json"}}}',
    ['back.json: $ref "s.json": the files refer to each other'] = '{"items": {"$ref": "back.json"}}',
    ['d/b.json: $ref "a.json": it also names another file'] = '{"allOf": [{"$ref": "a.json"}, {"$ref": "d/b.json"}]}',
  } do
    it("is refused with: " .. message, function()
      fails(message, writer, schema, {
        ["back.json"] = '{"$ref": "s.json"}',
        ["a.json"] = "true",
        ["d/a.json"] = "false",
        ["d/b.json"] = '{"$ref": "a.json"}',
      })
    end)
  end
end)
