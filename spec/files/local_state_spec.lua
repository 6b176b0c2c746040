local command = require "spec.support.command"
local fixture = require "spec.files.fixture"
local local_copy = require "spec.support.local_copy"

local expect = fixture.expect
local STATE = "--state-dir state --output-format values --set streams.out.value=string"

after_each(command.clean_up)

describe("a local copy on files whose bytes have changed", function()
  local REMEMBER = [[
    local totals = self.context.task:store "totals"
    local _, known = pcall(totals.get, totals, "the-key")
    collector:send("out", nil, tostring(known))
    totals:put("the-key", "the-value")]]

  for _, change in ipairs { { "the-value", "the-valuf" }, { "the-key", "the-kez" } } do
    it("stops the job with no wrong answer, and is not thrown away: " .. change[2], function()
      local folder = fixture.job(REMEMBER, { fields = fixture.STORES })
      local copy = folder .. "/state/files/sample-1/0/task-0.mdb"
      assert.are.equal("nil\n", expect(fixture.read(folder, "1\n", STATE), 0))
      local_copy.corrupt(copy, change[1], change[2])
      local damaged = command.read(copy)
      local result = fixture.read(folder, "1\n2\n", STATE .. " --set task.on.error=skip")
      assert.are.equal("", expect(result, 1, "task-0.mdb is damaged", "no changelog"))
      assert.is_true(damaged == command.read(copy))
    end)
  end
end)

describe("a store on files that the job no longer has", function()
  local COUNT = [[
    local name = self.context.job.config:get "app.store"
    if name == "none" then return end
    local totals = self.context.task:store(name)
    totals:put(envelope.raw_value, (totals:get(envelope.raw_value) or 0) + 1)
    collector:send("out", nil, envelope.raw_value .. "=" .. totals:get(envelope.raw_value))]]
  local folder, input

  before_each(function()
    folder, input = fixture.job(COUNT), ""
  end)

  local function run(store, more)
    command.write(folder .. "/job.lua", ([[
      return require("neap").application { name = "sample", task = "task", inputs = { events = {} },
        outputs = { out = {} }, stores = { %s } }]]):format(store == "none" and "" or store .. " = {}"))
    input = input .. more
    return fixture.read(folder, input, STATE .. " --set app.store=" .. store)
  end

  it("keeps its data through runs under another name, and each start says so", function()
    expect(run("totals", "7\n7\n8\n"), 0)
    expect(run("totals", "9\n"), 0)
    assert.are.equal("7=1\n", expect(run("sums", "7\n"), 0, "no longer has the store 'totals'", "data stays"))
    assert.are.equal("7=2\n", expect(run("sums", "7\n"), 0, "no longer has the store 'totals'"))
    assert.are.equal("7=3\n8=2\n9=2\n", expect(run("totals", "7\n8\n9\n"), 0, "no longer has the store 'sums'"))
    assert.are.equal("7=3\n", expect(run("sums", "7\n"), 0))
    assert.are.equal("8=3\n", expect(run("totals", "8\n"), 0))
  end)

  it("keeps its data through runs with no store at all", function()
    expect(run("totals", "7\n7\n8\n"), 0)
    expect(run("totals", "9\n"), 0)
    expect(run("none", "7\n"), 0, "no longer has the store 'totals'")
    assert.are.equal("7=1\n", expect(run("sums", "7\n"), 0))
    expect(run("none", "7\n"), 0)
    assert.are.equal("7=3\n8=2\n", expect(run("totals", "7\n8\n"), 0))
  end)

  it("is not wiped when it does not fit the checkpoint", function()
    local checkpoint = folder .. "/state/files/sample-1/0/checkpoint"
    expect(run("totals", "7\n"), 0)
    local earlier = command.read(checkpoint)
    expect(run("totals", "8\n"), 0)
    expect(run("totals", "9\n"), 0)
    local latest = command.read(checkpoint)
    command.write(checkpoint, earlier)
    expect(run("totals", ""), 1, "local copy")
    command.write(checkpoint, latest)
    assert.are.equal("7=2\n8=2\n", expect(run("totals", "7\n8\n"), 0))
  end)

  it("starts from the beginning, as all stores do, once the checkpoint is deleted", function()
    expect(run("totals", "7\n"), 0)
    command.remove(folder .. "/state/files/sample-1/0/checkpoint")
    assert.are.equal("7=1\n7=2\n", expect(run("totals", "7\n"), 0))
  end)
end)
