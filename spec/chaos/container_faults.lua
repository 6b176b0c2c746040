-- Kills and freezes a job's containers, and restarts its single broker.
local command = require "spec.support.command"
local report = require "spec.chaos.report"

local faults = {}

function faults.kill(run, slot) run:kill(slot) end

function faults.freeze(run, slot)
  run.containers[slot]:signal "STOP"
  command.sleep(run.session_ms + 1000)
  run.containers[slot]:signal "CONT"
end

function faults.restart(run)
  run.job.broker:stop()
  run.job.broker:start()
end

return function(run)
  local options, plan = run.options, {}
  for name, count in pairs { kill = options.kills, freeze = options.freezes, restart = options.restarts } do
    for _ = 1, count do plan[#plan + 1] = name end
  end
  table.sort(plan)
  for left = #plan, 1, -1 do
    local name, slot = table.remove(plan, math.random(left)), math.random(options.containers)
    local count = (options.records - run.tally.fed) // (left + 1)
    run:feed_around(count // 2, 20)
    run:feed_around(count - count // 2, 1, function()
      report.say("  %s %s, at record %d", name, name == "restart" and "the broker" or "container " .. slot,
        run.tally.fed)
      faults[name](run, slot)
    end)
    run:await_group()
  end
  return ("%d kills, %d wiped state folders, %d freezes, %d broker restarts"):format(run.kills, run.kills // 3,
    options.freezes, options.restarts)
end
