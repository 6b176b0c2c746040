local json = require("neap").json
local script = require "spec.support.script"
local mentions = script.mentions

local HEADERS = { { name = "tag", value = "1" }, { name = "tag", value = "2" }, { name = "other", value = "3" } }

-- The task keeps its last envelope as E, and reads nothing of it.
local function start(input, modules)
  modules = modules or {}
  modules.task = "return { process = function(_, envelope) E = envelope end }"
  return script.start { job = { inputs = { views = input or {} } }, modules = modules, partitions = 2 }
end

describe("an envelope", function()
  after_each(script.close_all)

  it("tells where its message came from, and what it holds", function()
    local job = start { topic = "page-views" }
    job:send("views", "ann", { page = "home" }, { partition = 1, offset = 41, timestamp = 1234 })
    assert.are.same({ "views", "page-views", 1, 41, 1234, "ann", { page = "home" }, "ann", '{"page":"home"}' },
      job:eval "{ E.stream, E.topic, E.partition, E.offset, E.timestamp, E.key, E.value, E.raw_key, E.raw_value }")
    assert.are.equal("envelope: stream 'views', partition 1, offset 41", job:eval "tostring(E)")
  end)

  it("keeps headers in order with their duplicates, and finds the last by name", function()
    local job = start()
    job:send("views", nil, 1, { headers = HEADERS })
    assert.are.same({ HEADERS, "2" }, job:eval "{ E.headers, E:header 'tag', E:header 'none' }")
    job:send("views", nil, 1, { headers = { { name = "flag" }, { name = "", value = "" } } })
    assert.are.same({ { name = "flag" }, { name = "", value = "" } }, job:eval "E.headers")
    job:send("views", nil, 1)
    assert.are.equal("[]", job:eval "require('neap').json.encode(E.headers)")
  end)

  it("keeps nil, empty and null apart", function()
    local job = start()
    job:send("views", nil, nil)
    assert.are.same({}, job:eval "{ E.key, E.raw_key, E.value, E.raw_value }")
    job:send("views", "", json.null)
    assert.are.same({ "", true, "null" }, job:eval "{ E.key, E.value == require('neap').json.null, E.raw_value }")
    job:send("views", nil, false)
    assert.is_false(job:eval "E.value")

    job = start { value = "string" }
    job:send("views", nil, "")
    assert.are.equal("", job:eval "E.value")
  end)

  it("decodes only what is read, and only once", function()
    local job = start({ key = "counting", value = "counting" }, { counting = [[
      return { encode = tostring, decode = function(bytes) note(bytes); return { bytes } end }
    ]] })
    job:send("views", "k", "v")
    assert.are.same({}, script.notes(job))
    assert.is_true(job:eval "E.value == E.value and E.key == E.key")
    assert.are.same({ "v", "k" }, script.notes(job))
  end)

  it("raises when bytes that cannot be decoded are read, and still gives them raw", function()
    local job = start { key = "integer" }
    job:send("views", nil, nil, { raw_key = "abc", raw_value = '{"n": 004}' })
    mentions(script.failure(job.eval, job, "E.value"), "cannot decode the value as json")
    mentions(script.failure(job.eval, job, "E.key"), "cannot decode the key as integer", "8 bytes")
    assert.are.equal('{"n": 004}', job:eval "E.raw_value")
  end)

  it("stays valid through later messages, and after its task has ended", function()
    local job = start()
    job:send("views", "first", { n = 1 }, { partition = 1, headers = HEADERS })
    job:eval "KEPT = E"
    for i = 1, 50 do job:send("views", "later", { n = i }, { partition = 1 }) end
    job:assign { 0 }
    assert.are.same({ "first", { n = 1 }, HEADERS },
      job:eval "collectgarbage(); return { KEPT.key, KEPT.value, KEPT.headers }")
  end)

  it("raises for a misspelt field, which would otherwise pass for a tombstone", function()
    local job = start()
    job:send("views", nil, 1)
    mentions(script.failure(job.eval, job, "E.vaule"), "no field 'vaule'", "did you mean 'value'")
    mentions(script.failure(job.eval, job, "E[1]"), "no field '1'")
    mentions(script.failure(job.eval, job, "E[true]"), "no field 'true'")
  end)
end)
