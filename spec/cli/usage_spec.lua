local command = require "spec.support.command"
local fixture = require "spec.cli.fixture"

local expect = fixture.expect

after_each(command.clean_up)

describe("help", function()
  it("lists the commands on standard output", function()
    local help = expect(command.run { "--help" }, 0).stdout
    for _, name in ipairs { "run", "check", "describe", "test", "new" } do
      assert.matches("\n  " .. name .. " ", help)
    end
  end)

  it("lists only the flags that a command takes", function()
    assert.matches("--brokers", expect(command.run { "run", "--help" }, 0).stdout, 1, true)
    local help = expect(command.run { "help", "check" }, 0).stdout
    assert.matches("--set KEY=VALUE", help, 1, true)
    assert.does_not.match("--brokers", help, 1, true)
  end)

  it("gives the version", function()
    assert.matches("^neap %d+%.%d+%.%d+ ", expect(command.run { "--version" }, 0).stdout)
  end)
end)

describe("wrong usage exits 2, and prints no data:", function()
  local cases = {
    { "", "Usage: neap COMMAND" },
    { "rum .", "unknown command 'rum'; did you mean 'run'?" },
    { "job.lua", "did you mean `neap run job.lua`?" },
    { "run", "needs a JOB" },
    { "new", "needs a DIR" },
    { "run . extra", "unexpected argument 'extra'" },
    { "run nowhere --input events=events", "nowhere" },
    { "run .", "--input events=PATH" },
    { "run . --wacth", "unknown flag '--wacth'; did you mean '--watch'?" },
    { "run . --broker 127.0.0.1:1", "did you mean '--brokers'?" },
    { "run . -x", "unknown flag '-x'" },
    { "run . --watch=yes", "--watch takes no value" },
    { "run . --until", "--until needs a value" },
    { "run . --state-dir --watch", "--state-dir needs a value" },
    { "run . --until soon", "--until takes end|caught-up|never, not 'soon'" },
    { "run . --output-format kcat", "--output-format takes values|records" },
    { "run . --input events", "--input takes ID=PATH" },
    { "run . --input events=missing.jsonl", "missing.jsonl" },
    { "run . --input evnets=events", "evnets" },
    { "run . --set task.commit.ms", "--set takes KEY=VALUE" },
    { "run . --config missing.json", "cannot read missing.json" },
    { "run . --config events", "events must be a JSON object" },
    { "run . --config task.lua", "task.lua is not valid JSON" },
    { "run . --input events=events --admin http", "http" },
    { "run . --input events=events --create-topics 2", "--create-topics needs --brokers" },
    { "run . --brokers 127.0.0.1:1 --create-topics 0", "from 1 to" },
    { "run . --brokers 127.0.0.1:1 --input events=events", "--input is for files" },
    { "check . --watch", "--watch is a flag of `neap run`" },
    { "check . --set kafka.lingre.ms=1", "kafka.lingre.ms" },
  }
  for _, case in ipairs(cases) do
    it("neap " .. case[1], function()
      local arguments = {}
      for word in case[1]:gmatch "%S+" do arguments[#arguments + 1] = word end
      assert.are.equal("", expect(command.run(arguments, { cwd = fixture.job() }), 2, case[2]).stdout)
    end)
  end
end)

describe("an invalid job exits 2:", function()
  it("a misspelt field, naming the job", function()
    local folder = fixture.job "ouputs = {}"
    expect(command.run { "check", folder }, 2, folder, "unknown field 'ouputs'; did you mean 'outputs'?")
    expect(fixture.run(folder), 2, "ouputs")
  end)

  it("a task that does not compile, naming its line", function()
    expect(command.run { "check", fixture.job(nil, { ["task.lua"] = "\nlocal = 1" }) }, 2, "task.lua:2:")
  end)

  it("a factory that is missing", function()
    expect(command.run { "check", fixture.job 'task_context = "absent"' }, 2, "absent")
  end)
end)
