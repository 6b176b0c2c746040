-- Hot reloads of a job's containers, good and broken.
local command = require "spec.support.command"
local tally = require "spec.support.kafka_tally"

local reloads = {}

local breakages = {
  function(job) command.replace(job.folder .. "/task.lua", "not Lua") end,
  function(job) command.replace(job.folder .. "/task.lua", "") end,
  function(job, edition, tasks) command.replace(job.folder .. "/task.lua", tally.task(edition, math.min(tasks, 2))) end,
  function(job)
    job.descriptor.inputs.extra = {}
    job:save()
    job.descriptor.inputs.extra = nil
  end,
}

-- Every third edition is broken. Each container must take or refuse it accordingly.
function reloads.once(run)
  run.edition = (run.edition or 0) + 1
  local broken = run.edition % 3 == 0
  run.job:save()
  command.replace(run.job.folder .. "/task.lua", tally.task(run.edition))
  if broken then
    -- In a soak, tasks come and go, so `init` may never be reached.
    local kinds = run.options.minutes and 2 or #breakages
    breakages[run.edition // 3 % kinds + 1](run.job, run.edition, run.options.partitions // run.options.containers)
  end

  local verdict, before = broken and "reload failed" or "reloaded:", {}
  for slot, process in pairs(run.containers) do
    before[slot] = process:count_log(verdict)
    process:signal "HUP"
  end
  for slot, process in pairs(run.containers) do process:wait_for_log(verdict, before[slot] + 1, run.PATIENCE_MS) end
  run.job:save()
  command.replace(run.job.folder .. "/task.lua", tally.task(run.edition))
end

function reloads.repeatedly(run)
  local options = run.options
  assert(options.containers <= options.partitions, "for --reloads, every container needs a task")
  run:feed_around(options.records // (options.reloads + 2), 1)
  run.tally:flush()
  run:await_checkpoint()
  run:await_group()
  local generation = run.job.broker:generation(run.job.group)
  for left = options.reloads, 1, -1 do
    run:feed_around((options.records - run.tally.fed) // (left + 1), 2, function() reloads.once(run) end)
  end
  assert(run.job.broker:generation(run.job.group) == generation, "the group rebalanced")
  return ("%d reloads, %d of them broken, in one generation of the group"):format(options.reloads, options.reloads // 3)
end

return reloads
