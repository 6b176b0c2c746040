local graph = require "spec.support.graph"
local script = require "spec.support.script"
local run = script.run

local SPELT = '{"shop":1, "item":2}'
local CANONICAL = '{"item":2,"shop":1}'

after_each(script.close_all)
after_each(graph.clean_up)

describe("a key that is passed on", function()
  -- The key's bytes in `out` once the task has run `code` on a message with `raw_key`.
  local function passed(serdes, raw_key, code, module)
    local job = script.start {
      job = { inputs = { commands = { key = serdes[1], value = "string" } }, outputs = { out = { key = serdes[2] } } },
      modules = { own = module },
    }
    job:send("commands", nil, code or "collector:send('out', envelope.key, 1)", { raw_key = raw_key })
    return job:output("out")[1].raw_key
  end

  it("keeps its bytes through send_to", function()
    local job = graph.start("graph:input('a'):map(same):send_to('out')",
      { inputs = '{ a = { key = "json" } }', config = { ["streams.out.key"] = "json" } })
    job:send("a", nil, 1, { raw_key = SPELT })
    assert.are.equal(SPELT, job:output("out")[1].raw_key)
  end)

  it("keeps its bytes through a task, as does an equal one", function()
    assert.are.equal(SPELT, passed({ "json", "json" }, SPELT))
    assert.are.equal(SPELT, passed({ "json", "json" }, SPELT, "collector:send('out', { item = 2.0, shop = 1 }, 1)"))
    assert.are.equal("42.0", passed({ "json", "json" }, "42.0"))
    assert.are.equal("\xD2\0\0\0\7", passed({ "msgpack", "msgpack" }, "\xD2\0\0\0\7"))
  end)

  it("is encoded afresh once it is changed, or for another serde", function()
    assert.are.equal('{"item":3,"shop":1}',
      passed({ "json", "json" }, SPELT, "envelope.key.item = 3; collector:send('out', envelope.key, 1)"))
    assert.are.equal(CANONICAL, passed({ "string", "json" }, SPELT, "collector:send('out', { item = 2, shop = 1 }, 1)"))
    assert.are.equal("1", passed({ "json", "json" }, "not JSON", "collector:send('out', 1, 1)"))
    assert.is_nil(passed({ "json", "json" }, "null", "collector:send('out', nil, 1)"))
  end)

  it("keeps its bytes under a module, unless that changes it on purpose", function()
    assert.are.equal("007", passed({ "own", "own" }, "007", nil,
      "return { decode = function(bytes) return tonumber(bytes) end, encode = tostring }"))
    assert.are.equal("***", passed({ "own", "own" }, "Ann", nil,
      "return { decode = tostring, encode = function(key) return (key:gsub('.', '*')) end }"))
  end)

  it("meets its other spellings after partition_by", function()
    local job = graph.start("graph:input('a'):partition_by('by', by_key, { key = 'json' }):send_to('out')",
      { inputs = '{ a = { key = "json" } }', config = { ["streams.out.key"] = "json" } })
    for _, raw_key in ipairs { SPELT, '{"item":2.0,"shop":1}' } do job:send("a", nil, 1, { raw_key = raw_key }) end
    assert.are.same({ CANONICAL, CANONICAL }, script.sent(job, "out", "raw_key"))
  end)
end)

describe("equal numbers", function()
  local function sent(serde, field, ...)
    local job = script.start { job = { outputs = { out = { key = serde, value = serde } } } }
    for _, code in ipairs { ... } do run(job, ("collector:send('out', %s, %s)"):format(code, code)) end
    return table.concat(script.sent(job, "out", field), " ")
  end

  it("give the same bytes in a key", function()
    local whole = { "42", "42.0", "neap.decimal '42.00'" }
    assert.are.equal("42 42 42", sent("string", "raw_key", table.unpack(whole)))
    assert.are.equal("42 42 42", sent("json", "raw_key", table.unpack(whole)))
    assert.are.equal("\42 \42 \42", sent("msgpack", "raw_key", table.unpack(whole)))
    assert.are.equal(("\0\0\0\0\0\0\0\42"):rep(3, " "), sent("integer", "raw_key", table.unpack(whole)))
    assert.are.equal("1.5 1.5", sent("string", "raw_key", "1.5", "neap.decimal '1.50'"))
    assert.are.equal("[0,1.5,1.5,1e+100,1.00000000000000000001]",
      sent("json", "raw_key", "{ -0.0, 1.5, neap.decimal '1.50', 1e100, neap.decimal '1.000000000000000000010' }"))
  end)

  it("stay as they are in a value", function()
    assert.are.equal("42.0 42.00", sent("string", "raw_value", "42.0", "neap.decimal '42.00'"))
    assert.are.equal("42.0 42.00", sent("json", "raw_value", "42.0", "neap.decimal '42.00'"))
  end)
end)
