local command = require "spec.support.command"
local fixture = require "spec.files.fixture"

local expect, lines = fixture.expect, fixture.lines

after_each(command.clean_up)

local GRAPH = [[
  return function(graph)
    graph:input "events"
      :window("counts", require("neap").tumbling(10000, { %s }))
      :aggregate(function() return 0 end, function(count) return count + 1 end)
      :map(function(pane) return pane.value end)
      :send_to "out"
  end]]

local function job(fields, options)
  local files = { ["graph.lua"] = GRAPH:format(options or "") }
  return fixture.job("", { fields = 'task = nil, streams = "graph", ' .. (fields or ""), files = files })
end

local function record(time, value)
  return ('{"key":"k","value":%s,"timestamp":%d}'):format(value or 0, time)
end

local function as_late(line)
  return '{"stream":"__late",' .. line:sub(2)
end

local LATE = record(2000, '"a\\n\\"é\\" %s"')
local INPUT = lines { record(1000), record(250000), LATE }

local function read(folder, flags, text)
  return fixture.read(folder, text or INPUT, "--input-format records " .. (flags or ""))
end

describe("late messages on files", function()
  it("go to the file of --output __late, and the run says how many", function()
    local folder = job()
    expect(read(folder, "--output __late=late.jsonl"), 0, "1 late message went to late.jsonl")
    assert.are.equal(lines { as_late(LATE) }, command.read(folder .. "/late.jsonl"))
  end)

  it("go to the log otherwise, all of them and whole, whatever its level and the output's format", function()
    local text = INPUT .. (LATE .. "\n"):rep(49)
    local result = read(job(), "--output-format values --set log.level=error", text)
    assert.are.equal("1\n1\n", expect(result, 0))
    local logged = {}
    for line in result.stderr:gmatch "late message: ([^\n]*\n)" do logged[#logged + 1] = line end
    assert.are.equal((as_late(LATE) .. "\n"):rep(50), table.concat(logged))
    expect(read(job(), "", text), 0, "50 late messages went to the log")
  end)

  it("are counted when the window drops them", function()
    local result = read(job("", "late = false"))
    expect(result, 0, "1 late message went where the option `late` says")
    assert.not_matches("late message: ", result.stderr)
  end)

  it("are not mentioned if there are none", function()
    assert.not_matches("late", read(job(), "", lines { record(1000) }).stderr)
  end)

  it("have the serdes that the job declares for __late", function()
    local folder = job 'outputs = { out = {}, __late = { value = "msgpack" } }'
    expect(read(folder, "--output __late=late.jsonl", lines { record(250000), record(2000, 1) }), 0)
    assert.are.equal("AQ==", command.records(command.read(folder .. "/late.jsonl"))[1].value_base64)
  end)

  it("cannot be sent nowhere, or back to the input", function()
    expect(read(job(), "--set streams.__late.topic=false"), 2, "output '__late' needs a topic", "late = false")
    expect(read(job(), "--set streams.__late.topic=events"), 2, "cannot share the topic 'events'")
  end)

  it("have no output in a job with no windows or joins", function()
    expect(read(fixture.job(fixture.ECHO), "--output __late=late.jsonl"), 2, "no output '__late'")
  end)
end)
