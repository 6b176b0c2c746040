local neap = require "neap"
local script = require "spec.support.script"
local mentions, failure = script.mentions, script.failure
local inspect = neap.inspect

describe("neap.inspect", function()
  after_each(script.close_all)

  it("writes a list's items first, and then the keys in order", function()
    assert.are.equal('{ "x", false, [-1] = 1, [2.5] = 2, [4] = 3, ["a b"] = 4, b = 5, ["end"] = 6, [false] = 7, '
      .. "[true] = 8, [{ 1 }] = 9, [{ 2 }] = 10 }", inspect { "x", false, [4] = 3, [2.5] = 2, [-1] = 1, b = 5,
      ["end"] = 6, ["a b"] = 4, [true] = 8, [false] = 7, [{ 2 }] = 10, [{ 1 }] = 9 })
  end)

  for _, source in ipairs {
    "nil", "1", "1.0", "0.30000000000000004", "-math.huge", "0/0", "{}", "neap.json.array {}", "neap.json.null",
    "neap.TOMBSTONE", 'neap.decimal "1.10"', [["é\n\"\\\x00\x1B"]], [["\xC3\xA9\xFF"]], [["\xC2\x9B\xEF\xB7\x91"]],
  } do
    it("writes " .. source .. " as its source", function()
      assert.are.equal(source, inspect(load("return " .. source, "", "t", { neap = neap, math = math })()))
    end)
  end

  it("shows no address, and runs no metamethod", function()
    local trap = setmetatable({ 1 }, { __index = error, __pairs = error, __len = error, __tostring = error })
    assert.are.equal("{ <function>, <thread>, <FILE*>, { 1 } }",
      inspect { print, coroutine.create(print), io.stdout, trap })
  end)

  it("tells a cycle from a table that occurs twice", function()
    local shared = { 1 }
    local value = { a = shared, b = shared }
    value.self = { value }
    assert.are.equal("{ a = { 1 }, b = { 1 }, self = { <cycle> } }", inspect(value))
  end)

  it("stops at a depth, and indents if asked", function()
    local value = { 1, a = { b = { 2 } } }
    assert.are.equal("{\n  1,\n  a = {\n    b = {...},\n  },\n}", inspect(value, { depth = 2, indent = true }))
    for _ = 1, 5000 do value = { value } end
    assert.are.equal(("{ "):rep(32) .. "{...}" .. (" }"):rep(32), inspect(value))
    assert.are.equal(4005, #inspect(value, { depth = 1000 }))
  end)

  it("cuts a text that would be huge", function()
    local value = { ("x"):rep(200) }
    for _ = 1, 30 do value = { value, next = value } end
    for _, text in ipairs { inspect(value), inspect(("é"):rep(600000)) } do
      assert.is_true(#text < 1100000 and utf8.len(text) ~= nil)
      assert.matches("%.%.%.[ }]*$", text:sub(-100))
    end
  end)

  it("shows an envelope, with the bytes of a part that cannot be decoded", function()
    local job = script.start { job = { inputs = { events = {} } }, modules = {
      task = "return { process = function(_, envelope) note(neap.inspect(envelope)) end }" } }
    job:send("events", "k", { n = 1 }, { timestamp = 5, headers = { { name = "a", value = "b" } } })
    job:send("events", nil, nil, { timestamp = 6, raw_value = "{\xFF" })
    assert.are.same({
      'envelope { headers = { { name = "a", value = "b" } }, key = "k", offset = 0, partition = 0, stream = "events", '
        .. "time = 5, value = { n = 1 } }",
      'envelope { offset = 1, partition = 0, raw_value = "{\\xFF", stream = "events", time = 6 }',
    }, script.notes(job))
  end)

  it("refuses a wrong option", function()
    mentions(failure(inspect, 1, { depht = 1 }), "'depht' is wrong")
    mentions(failure(inspect, 1, { depth = -1 }), "'depth' is wrong")
    mentions(failure(inspect, 1, 2), "one value and a table of options")
  end)
end)
