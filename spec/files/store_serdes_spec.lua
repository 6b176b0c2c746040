local command = require "spec.support.command"
local fixture = require "spec.files.fixture"
local handover = require "spec.upgrade.handover"

local expect = fixture.expect

describe("a store on files", function()
  local COUNT = [[
    if envelope.value == 0 then return end
    local totals = self.context.task:store "totals"
    totals:put("k", (totals:get "k" or 0) + envelope.value)
    collector:send("out", nil, totals:get "k")]]
  local JSON = 'totals = { value = "json" }'
  local folder

  before_each(function() folder = fixture.job(COUNT) end)
  after_each(command.clean_up)

  local function run(stores, more, build)
    command.write(folder .. "/job.lua", ([[
      return require("neap").application { name = "sample", task = "task", inputs = { events = {} },
        outputs = { out = {} }, stores = { %s } }]]):format(stores))
    command.append(folder .. "/in.jsonl", more)
    local flags = { "--input", "events=in.jsonl", "--state-dir", "state", "--output-format", "values" }
    return command.run({ "run", ".", flags }, { cwd = folder, program = build and build.program })
  end

  it("is refused other serdes, and loses nothing by it", function()
    assert.are.equal("3\n", expect(run(JSON, "3\n"), 0))
    assert.are.equal("", expect(run("totals = {}", "1\n"), 1, "values of store 'totals'", "'json'", "'msgpack'"))
    assert.are.equal("", expect(run('totals = { key = "integer", value = "json" }', ""), 1, "'string'", "'integer'"))
    assert.are.equal("4\n", expect(run(JSON, ""), 0))
  end)

  for _, meanwhile in ipairs { "sums = {}", "" } do
    it(("is refused them when it comes back after runs with { %s }"):format(meanwhile), function()
      expect(run(JSON, "3\n"), 0)
      for _ = 1, 3 do expect(run(meanwhile, "0\n"), 0) end
      for _ = 1, 2 do assert.are.equal("", expect(run("totals = {}", "0\n"), 1, "'json'", "'msgpack'")) end
      assert.are.equal("4\n", expect(run(JSON, "1\n"), 0))
    end)
  end

  it("that the release wrote opens, and remembers from then on", function()
    expect(run(JSON, "3\n", handover.builds().release), 0)
    assert.are.equal("4\n", expect(run(JSON, "1\n"), 0))
    expect(run("totals = {}", "1\n"), 1, "'json'", "'msgpack'")
  end)

  it("that the release wrote is refused serdes that cannot have written it", function()
    expect(run(JSON, "30\n", handover.builds().release), 0)
    for _, fields in ipairs { 'value = "msgpack"', 'value = "integer"', 'key = "integer", value = "json"' } do
      expect(run(("totals = { %s }"):format(fields), "0\n"), 1, "written with another serde", ".was=unknown")
    end
    assert.are.equal("31\n", expect(run(JSON, "1\n"), 0))
  end)
end)
