-- One job under one guarantee, on one build of Neap, with its containers.
local command = require "spec.support.command"
local report = require "spec.chaos.report"

local Run = { PATIENCE_MS = 180000 }
Run.__index = Run

-- `run` has:
--   name, guarantee, neap  `neap` is the command
--   options, tally         those of the whole chaos run, and the input
--   config                 more for the job, if any
--   network                a relay, if the job must go through one
function Run.new(run)
  local config = { ["job.guarantee"] = run.guarantee }
  for key, value in pairs(run.config or {}) do config[key] = value end
  run.job, run.containers, run.kills = run.tally:job(config), {}, 0
  if run.network then run.job.address = run.network.address end
  report.say("%s: job %s", run.name, run.job.name)
  return setmetatable(run, Run)
end

-- Not the job's own `spawn`, which shortens Kafka's time-outs.
local function spawn(run, log, arguments)
  local process = command.spawn({ "run", run.job.folder, "--brokers", run.job.address, arguments },
    { program = run.neap })
  report.add_log(run.name:gsub(" ", "-") .. "-" .. log, process.folder .. "/stderr")
  return process
end

function Run:start(slot)
  self.containers[slot] = spawn(self, "container-" .. slot, { "--state-dir", self.job.state .. slot })
end

function Run:start_all()
  for slot = 1, self.options.containers do self:start(slot) end
end

function Run:stop(slot)
  local result = self.containers[slot]:stop(Run.PATIENCE_MS)
  assert(result.status == 0, result.stderr)
  self.containers[slot] = nil
end

-- Kills a container and starts it again; every third time, without its state folder.
function Run:kill(slot)
  self.containers[slot]:kill()
  self.kills = self.kills + 1
  if self.kills % 3 == 0 then command.remove(self.job.state .. slot) end
  self:start(slot)
end

-- Raises if a container has ended by itself.
function Run:check_containers()
  for slot, process in pairs(self.containers) do
    if not process:is_running() then
      error(("container %d ended with status %d:\n%s"):format(slot, process.status, process:stderr():sub(-3000)), 0)
    end
  end
end

-- Waits on behalf of all containers, none of which may end meanwhile.
function Run:await(condition, what)
  local look_ms = command.now_ms()
  -- The relay runs only while this process is awake, so the pause between two looks is no sleep.
  command.wait_until(function()
    if command.now_ms() < look_ms then return false end
    self:check_containers()
    local holds = condition()
    look_ms = command.now_ms() + 20
    return holds
  end, what, Run.PATIENCE_MS)
end

function Run:await_group()
  self:await(function()
    local state, members = self.job.admin:group(self.job.group)
    for _, process in pairs(self.containers) do
      if #self.containers <= self.options.partitions and process:count_log "assigned" == 0 then return false end
    end
    return state == "Stable" and members == #self.containers
  end, "the group to settle")
end

function Run:await_checkpoint()
  self:await(function() return self.job:lag() == 0 end, "a checkpoint at the end of the input")
end

-- Feeds `count` records in small steps, and calls `event` between two of them, so that it meets work in progress.
function Run:feed_around(count, steps, event)
  local moment = math.random(steps // 2 + 1, steps)
  for step = 1, steps do
    self.tally:feed(count * step // steps - count * (step - 1) // steps)
    command.sleep(math.random(5, 25))
    if step == moment and event then event() end
  end
end

-- Once all input is written, stops the containers and judges the job. The state is restored from the changelog alone.
function Run:finish(may_repeat)
  self:await_checkpoint()
  for _, process in pairs(self.containers) do process:signal "TERM" end
  for slot, process in pairs(self.containers) do
    local status = process:wait(Run.PATIENCE_MS).status
    assert(status == 0, ("container %d stopped with status %d:\n%s"):format(slot, status, process:stderr():sub(-3000)))
    self.containers[slot] = nil
  end

  local restored = spawn(self, "restore", { "--state-dir", command.folder(), "--until", "end",
    "--set", "app.report=true" }):wait(Run.PATIENCE_MS)
  assert(restored.status == 0, restored.stderr:sub(-3000))
  self.tally:check_state(restored.stderr)
  local repeats = self.tally:check_output(self.job)
  assert(repeats == 0 or may_repeat and self.guarantee == "at_least_once", repeats .. " outputs were repeated")
  return ("state exact, no output lost, %d repeated"):format(repeats)
end

return Run
