-- Steady input, reloads and clean rebalances for a long time, in which memory must stay flat.
local command = require "spec.support.command"
local reloads = require "spec.chaos.reloads"

local RECORDS_PER_S = 2000

local function median(samples, from, to)
  local part = table.move(samples, #samples * from // 4 + 1, #samples * to // 4, 1, {})
  table.sort(part)
  return part[(#part + 1) // 2]
end

-- The first container runs throughout, and is the one measured.
return function(run)
  local began_ms, samples, rebalances = command.now_ms(), {}, 0
  local last = math.max(run.options.containers, 2)
  while command.now_ms() - began_ms < run.options.minutes * 60000 do
    local due = math.floor((command.now_ms() - began_ms) / 1000 * RECORDS_PER_S) - run.tally.fed
    run:feed_around(math.max(due, 0), 60, function() reloads.once(run) end)
    if run.edition % 5 == 0 then
      if run.containers[last] then run:stop(last) else run:start(last) end
      run:await_group()
      rebalances = rebalances + 1
    end
    local status = command.read("/proc/" .. run.containers[1].pid .. "/status")
    samples[#samples + 1] = status:match "RssAnon:%s*(%d+)" / 1024
  end
  -- The first quarter is its warm-up.
  local early, late = median(samples, 1, 2), median(samples, 3, 4)
  local memory = ("%.1f MB in its second quarter and %.1f MB in its last"):format(early, late)
  assert(late <= early * 1.1 + 2, "memory grew: " .. memory)
  return ("%d reloads, %d rebalances, and %s"):format(run.edition, rebalances, memory)
end
