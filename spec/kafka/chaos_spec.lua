local command = require "spec.support.command"
local kafka = require "spec.support.kafka"

-- Returns what each guarantee's run printed. They run side by side, as they mostly wait.
local function chaos(...)
  local runs = {}
  for _, guarantee in ipairs { "at_least_once", "exactly_once" } do
    runs[guarantee] = command.spawn({ "--attach", kafka.broker().address, "--guarantee", guarantee, "--seed", 1, ... },
      { program = "scripts/dev/chaos", env = { NEAP = command.neap } })
  end
  for guarantee, process in pairs(runs) do
    local result = process:wait(300000)
    assert.are.equal(0, result.status, result.stdout .. result.stderr)
    runs[guarantee] = result.stdout
  end
  return runs
end

describe("a short chaos run", function()
  after_each(command.clean_up)

  it("counts exactly through kills, a wiped state folder and a freeze", function()
    local runs = chaos("--records", 50000, "--kills", 3)
    local story = "50000 records through 3 kills, 1 wiped state folders, 1 freezes.*state exact, no output lost"
    assert.matches(story, runs.at_least_once)
    assert.matches(story .. ", 0 repeated", runs.exactly_once)
  end)

  it("counts exactly after two partition_bys, through kills of containers that send to one another", function()
    for _, printed in pairs(chaos("--records", 20000, "--repartitions", 2, "--kills", 1, "--freezes", 0)) do
      assert.matches("20000 records through 1 kills.*state exact, no output lost", printed)
    end
  end)

  it("processes each record once and in order through good and broken reloads, with no rebalance", function()
    for _, printed in pairs(chaos("--records", 50000, "--reloads", 24, "--containers", 2)) do
      assert.matches("50000 records through 24 reloads, 8 of them broken.*state exact, no output lost, 0 rep", printed)
    end
  end)

  it("counts exactly on three brokers through a leader's death and a reassignment, and times each stall", function()
    local result = command.run({ "--brokers", 3, "--faults", 2, "--records", 20000, "--containers", 2, "--seed", 1 },
      { program = "scripts/dev/chaos", env = { NEAP = command.neap }, timeout_ms = 400000 })
    assert.are.equal(0, result.status, result.stdout .. result.stderr)
    assert.matches("2 faults of the cluster (kill 1, reassign 1)", result.stdout, 1, true)
    local verdict = "%s[^\n]*state exact, no output lost, %s repeated; its longest stall was %%d"
    assert.matches(verdict:format("at_least_once", "%d+"), result.stdout)
    assert.matches(verdict:format("exactly_once", "0"), result.stdout)
  end)

  it("refuses options of which one would be ignored", function()
    for message, arguments in pairs {
      ["--drops and --kills do not go together"] = { "--kills", 1, "--drops", 1 },
      ["--drops and --reloads do not go together"] = { "--drops", 1, "--reloads", 1 },
      ["--drops and --minutes do not go together"] = { "--drops", 1, "--minutes", 1 },
      ["--faults needs --brokers 3"] = { "--faults", 1 },
      ["give --attach"] = { "--brokers", kafka.broker().address },
    } do
      local result = command.run(arguments, { program = "scripts/dev/chaos", env = { NEAP = command.neap } })
      assert.are.equal(1, result.status)
      assert.matches(message, result.stderr, 1, true)
    end
  end)
end)
