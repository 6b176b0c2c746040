-- The program behind scripts/dev/chaos, which describes and checks its options.
local command = require "spec.support.command"
local kafka = require "spec.support.kafka"
local relay = require "spec.support.kafka_relay"
local tally = require "spec.support.kafka_tally"
local uv = require "luv"

local SESSION_MS = 3000
local CALLBACK_MS = 15000 -- A freeze inside a call counts against it, and it bounds how long a transaction stays open.
local PATIENCE_MS = 180000
local SOAK_RECORDS_PER_S = 2000

local function say(format, ...)
  io.write(format:format(...), "\n"):flush()
end

-- One job under one guarantee, with its containers and its input.
local Run = {}
Run.__index = Run

function Run:start(slot)
  self.containers[slot] = self.job:spawn { "--state-dir", self.job.state .. slot,
    ["kafka.consumer.session.timeout.ms"] = self.session_ms }
end

-- Waits on behalf of all containers, none of which may end meanwhile.
function Run:await(condition, what)
  command.wait_until(function()
    for slot, process in pairs(self.containers) do
      if not process:is_running() then
        error(("container %d ended with status %d:\n%s"):format(slot, process.status, process:stderr()), 0)
      end
    end
    return condition() or not self.network and command.sleep(20) -- The relay runs only while this process is awake.
  end, function()
    local logs = { what }
    for slot, process in pairs(self.containers) do
      logs[#logs + 1] = ("container %d:\n%s"):format(slot, process:stderr():sub(-3000))
    end
    return table.concat(logs, "\n")
  end, PATIENCE_MS)
end

function Run:await_group()
  self:await(function()
    local state, members = self.job.admin:group(self.job.group)
    local wanted = 0
    for _, process in pairs(self.containers) do
      wanted = wanted + (process.frozen and 0 or 1)
      if #self.containers <= self.options.partitions and process:count_log "assigned" == 0 then return false end
    end
    return state == "Stable" and members == wanted
  end, "the group to settle")
end

function Run:await_checkpoint()
  self:await(function() return self.job:lag() == 0 end, "a checkpoint at the end of the input")
end

function Run:stop(slot)
  local result = self.containers[slot]:stop(PATIENCE_MS)
  assert(result.status == 0, result.stderr)
  self.containers[slot] = nil
end

-- Feeds `count` records in small steps, and calls `event` between two of them, so that it meets work in progress.
function Run:feed_around(count, steps, event)
  self.writer = self.writer or self.job.broker:spawn_kcat({ "-P", "-t", self.job.topics.input, "-K", "\t",
    "-X", "enable.idempotence=true" }, true)
  local moment = math.random(steps // 2 + 1, steps)
  for step = 1, steps do
    local lines = self.tally:lines(count * step // steps - count * (step - 1) // steps)
    if #lines > 0 then self.writer:write(table.concat(lines, "\n") .. "\n") end
    command.sleep(math.random(5, 25))
    if step == moment then event() end
  end
end

function Run:end_feed()
  if not self.writer then return end
  self.writer:close_stdin()
  assert(self.writer:wait().status == 0, self.writer:stderr())
  self.writer = nil
end

-- Faults

local faults = {}

function faults.kill(run, slot)
  run.containers[slot]:kill()
  run.kills = run.kills + 1
  if run.kills % 3 == 0 then command.remove(run.job.state .. slot) end
  run:start(slot)
end

function faults.freeze(run, slot)
  local process = run.containers[slot]
  process:signal "STOP"
  process.frozen = true
  command.sleep(run.session_ms + 1000)
  process:signal "CONT"
  process.frozen = false
end

function faults.restart(run)
  run:end_feed() -- kcat gives up on a broker that is away.
  run.job.broker:stop()
  run.job.broker:start()
end

function Run:with_faults()
  local options, plan = self.options, {}
  for name, count in pairs { kill = options.kills, freeze = options.freezes, restart = options.restarts } do
    for _ = 1, count do plan[#plan + 1] = name end
  end
  table.sort(plan)
  self.kills = 0
  for left = #plan, 1, -1 do
    local name, slot = table.remove(plan, math.random(left)), math.random(options.containers)
    local count = (options.records - self.tally.fed) // (left + 1)
    self:feed_around(count // 2, 20, function() end)
    self:feed_around(count - count // 2, 1, function()
      say("  %s%s, at record %d", name, name == "restart" and " the broker" or " container " .. slot, self.tally.fed)
      faults[name](self, slot)
    end)
    self:await_group()
  end
  return ("%d kills, %d wiped state folders, %d freezes, %d broker restarts"):format(self.kills, self.kills // 3,
    options.freezes, options.restarts)
end

-- Network faults

local REQUESTS = { "PRODUCE", "ADD_PARTITIONS_TO_TXN", "TXN_OFFSET_COMMIT", "END_TXN" }

-- `trap` is a method of the relay. A cut is made here, as `cut_before_answer` could come after the fault has ended.
local drops = {
  { name = "lose the answer to", trap = "lose_answer" },
  { name = "cut all connections at", trap = "lose_answer", cuts = true },
  { name = "deliver late", trap = "delay" },
  { name = "hold up", trap = "hold" },
}

function Run:with_drops()
  local options, network = self.options, self.network
  assert(options.records > 2 * options.drops, "for --drops, every fault needs two records")
  for left = options.drops, 1, -1 do
    local drop, request = drops[math.random(#drops)], REQUESTS[math.random(#REQUESTS)]
    local count, lasting_ms = (options.records - self.tally.fed) // (2 * left), math.random(2 * self.session_ms)
    say("  %s %s, for %d ms, at record %d", drop.name, request, lasting_ms, self.tally.fed)
    local let_arrive = network[drop.trap](network, relay[request])
    self:feed_around(count, 1, function() end)
    self:end_feed()
    self:await(function() return network.sprung end, "the chosen request")
    if drop.cuts then network:cut() end
    local until_ms = command.now_ms() + lasting_ms
    self:feed_around(count, 10, function() end)
    self:await(function() return command.now_ms() >= until_ms end, "the fault's end")
    network:mend()
    network:release()
    if let_arrive then let_arrive() end
  end
  return options.drops .. " network faults"
end

-- Reloads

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
function Run:reload()
  self.edition = (self.edition or 0) + 1
  local broken = self.edition % 3 == 0
  self.job:save()
  command.replace(self.job.folder .. "/task.lua", tally.task(self.edition))
  if broken then
    -- In a soak, tasks come and go, so `init` may never be reached.
    local kinds = self.options.minutes and 2 or #breakages
    breakages[self.edition // 3 % kinds + 1](self.job, self.edition, self.options.partitions // self.options.containers)
  end

  local verdict, before = broken and "reload failed" or "reloaded:", {}
  for slot, process in pairs(self.containers) do
    before[slot] = process:count_log(verdict)
    process:signal "HUP"
  end
  for slot, process in pairs(self.containers) do process:wait_for_log(verdict, before[slot] + 1, PATIENCE_MS) end
  self.job:save()
  command.replace(self.job.folder .. "/task.lua", tally.task(self.edition))
end

function Run:with_reloads()
  local options = self.options
  assert(options.containers <= options.partitions, "for --reloads, every container needs a task")
  self:feed_around(options.records // (options.reloads + 2), 1, function() end)
  self:end_feed()
  self:await_checkpoint()
  self:await_group()
  local generation = self.job.broker:generation(self.job.group)
  for left = options.reloads, 1, -1 do
    self:feed_around((options.records - self.tally.fed) // (left + 1), 2, function() self:reload() end)
  end
  assert(self.job.broker:generation(self.job.group) == generation, "the group rebalanced")
  return ("%d reloads, %d of them broken, in one generation of the group"):format(options.reloads, options.reloads // 3)
end

-- Soak

local function median(samples, from, to)
  local part = table.move(samples, #samples * from // 4 + 1, #samples * to // 4, 1, {})
  table.sort(part)
  return part[(#part + 1) // 2]
end

-- The first container runs throughout, and is the one measured.
function Run:soak()
  local began_ms, samples, rebalances = command.now_ms(), {}, 0
  local last = math.max(self.options.containers, 2)
  while command.now_ms() - began_ms < self.options.minutes * 60000 do
    local due = math.floor((command.now_ms() - began_ms) / 1000 * SOAK_RECORDS_PER_S) - self.tally.fed
    self:feed_around(math.max(due, 0), 60, function() self:reload() end)
    if self.edition % 5 == 0 then
      if self.containers[last] then self:stop(last) else self:start(last) end
      self:await_group()
      rebalances = rebalances + 1
    end
    local status = command.read("/proc/" .. self.containers[1].pid .. "/status")
    samples[#samples + 1] = status:match "RssAnon:%s*(%d+)" / 1024
  end
  -- The first quarter is its warm-up.
  local early, late = median(samples, 1, 2), median(samples, 3, 4)
  local memory = ("%.1f MB in its second quarter and %.1f MB in its last"):format(early, late)
  assert(late <= early * 1.1 + 2, "memory grew: " .. memory)
  return ("%d reloads, %d rebalances, and %s"):format(self.edition, rebalances, memory)
end

-- The whole

local function run_under(guarantee, broker, network, options)
  local faulty = not options.reloads and not options.minutes
  local counted = tally.create(broker, options.partitions, { ["job.guarantee"] = guarantee,
    ["task.commit.ms"] = guarantee == "exactly_once" and 100 or 200, ["task.callback.timeout.ms"] = CALLBACK_MS,
    ["kafka.producer.transaction.timeout.ms"] = guarantee == "exactly_once" and CALLBACK_MS + 1000 or 5000 })
  local run = setmetatable({ options = options, tally = counted, job = counted.job, containers = {}, network = network,
    session_ms = faulty and SESSION_MS or 30000 }, Run)
  if network then run.job.address = network.address end
  say("%s: job %s", guarantee, run.job.name)
  local began_ms = command.now_ms()
  for slot = 1, options.containers do run:start(slot) end
  run:await_group()

  local story = options.minutes and run:soak() or options.reloads and run:with_reloads()
    or options.drops and run:with_drops() or run:with_faults()
  if not options.minutes then run:feed_around(options.records - counted.fed, 1, function() end) end
  run:end_feed()
  run:await_checkpoint()
  for _, process in pairs(run.containers) do process:signal "TERM" end
  for slot, process in pairs(run.containers) do
    assert(process:wait(PATIENCE_MS).status == 0, process:stderr())
    run.containers[slot] = nil
  end

  counted:check_state()
  local repeats = counted:check_output()
  assert(repeats == 0 or faulty and guarantee == "at_least_once", repeats .. " outputs were repeated")
  say("%s: %d records through %s, in %.0f s: state exact, no output lost, %d repeated", guarantee, counted.fed, story,
    (command.now_ms() - began_ms) / 1000, repeats)
end

local options = { records = 1000000, partitions = 8, containers = 3, kills = 30, freezes = 1, restarts = 1,
  seed = math.random(1 << 30) }
for i = 1, #arg, 2 do options[arg[i]:sub(3)] = math.tointeger(arg[i + 1]) or arg[i + 1] end
if options.brokers then options.restarts = 0 end
math.randomseed(options.seed)
say("seed %d", options.seed)

-- These arrive while the run waits for something, and end it through the clean-up below.
local wait_until, interrupted = command.wait_until, false
for _, name in ipairs { "sigint", "sigterm" } do uv.new_signal():start(name, function() interrupted = true end) end
command.wait_until = function(condition, ...)
  return wait_until(function() return assert(not interrupted, "interrupted") and condition() end, ...)
end

local broker
local passed, failure = pcall(function()
  assert(not (options.drops and options.brokers), "--drops needs a broker of its own; leave out --brokers")
  broker = options.brokers and kafka.attach(options.brokers, os.getenv "NEAP_KAFKA_DIR")
    or kafka.start_broker(options.drops and relay.PROPERTIES)
  local network = options.drops and relay.start(broker)
  for _, guarantee in ipairs(options.guarantee and { options.guarantee } or { "at_least_once", "exactly_once" }) do
    run_under(guarantee, broker, network, options)
  end
end)
command.wait_until = wait_until
command.clean_up()
if broker and not options.brokers then broker:destroy() end
command.clean_up()
if not passed then io.stderr:write(("chaos FAILED with seed %d: %s\n"):format(options.seed, failure)) end
os.exit(passed)
