-- The program behind scripts/dev/chaos, which describes and checks its options, and adds `--neap COMMAND` for each
-- build to test.
local Run = require "spec.chaos.run"
local cluster_trial = require "spec.chaos.cluster_trial"
local command = require "spec.support.command"
local container_faults = require "spec.chaos.container_faults"
local kafka = require "spec.support.kafka"
local kafka_cluster = require "spec.support.kafka_cluster"
local network_faults = require "spec.chaos.network_faults"
local relay = require "spec.support.kafka_relay"
local reloads = require "spec.chaos.reloads"
local report = require "spec.chaos.report"
local soak = require "spec.chaos.soak"
local tally = require "spec.support.kafka_tally"
local uv = require "luv"

local SESSION_MS = 3000
local CALLBACK_MS = 15000 -- A freeze inside a call counts against it, and it bounds how long a transaction stays open.

local function read_options()
  local options = { records = 1000000, containers = 3, faults = 100, freezes = 1, commands = {},
    seed = math.random(1 << 30) }
  for i = 1, #arg, 2 do
    if arg[i] == "--neap" then
      table.insert(options.commands, arg[i + 1])
    else
      options[arg[i]:sub(3)] = math.tointeger(arg[i + 1]) or arg[i + 1]
    end
  end
  options.partitions = options.partitions or options.brokers == 3 and 6 or 8
  options.kills = options.kills or options.brokers == 3 and options.faults // 15 or 30
  options.restarts = options.restarts or options.attach and 0 or 1
  return options
end

-- One for each guarantee on each build.
local function list_variants(options)
  local variants = {}
  for _, neap in ipairs(options.commands) do
    local library = command.run({ "--version" }, { program = neap }).stdout:match "librdkafka [^)]+"
    for _, guarantee in ipairs(options.guarantee and { options.guarantee } or { "at_least_once", "exactly_once" }) do
      variants[#variants + 1] = { name = guarantee .. " on " .. library, guarantee = guarantee, neap = neap }
    end
  end
  return variants
end

-- With one broker, each job has its own faults, and time-outs are short so that many fit.
local function run_alone(variant, broker, network, options)
  local faulty, exact = not options.reloads and not options.minutes, variant.guarantee == "exactly_once"
  variant.options, variant.network = options, network
  variant.tally = tally.create(broker, options.partitions, options.repartitions)
  variant.session_ms = faulty and SESSION_MS or 30000
  variant.config = { ["task.commit.ms"] = exact and 100 or 200, ["task.callback.timeout.ms"] = CALLBACK_MS,
    ["kafka.producer.transaction.timeout.ms"] = exact and CALLBACK_MS + 1000 or 5000,
    ["kafka.consumer.session.timeout.ms"] = variant.session_ms, ["kafka.consumer.heartbeat.interval.ms"] = 100 }
  local run, began_ms = Run.new(variant), command.now_ms()
  run:start_all()
  run:await_group()

  local scenario = options.minutes and soak or options.reloads and reloads.repeatedly
    or options.drops and network_faults or container_faults
  local story = scenario(run)
  if not options.minutes then run.tally:feed(options.records - run.tally.fed) end
  run.tally:flush()
  local verdict = run:finish(faulty)
  report.say("%s: %d records through %s, in %.0f s: %s", run.name, run.tally.fed, story,
    (command.now_ms() - began_ms) / 1000, verdict)
end

local function start_kafka(options)
  if options.attach then return kafka.attach(options.attach, os.getenv "NEAP_KAFKA_DIR") end
  local broker = options.brokers == 3 and kafka_cluster.start(cluster_trial.PROPERTIES)
    or kafka.start_broker(options.drops and relay.PROPERTIES)
  for id, node in ipairs(broker.brokers or { broker }) do
    report.add_log("broker-" .. id, node.folder .. "/earlier.log")
    report.add_log("broker-" .. id, node.folder .. "/broker.log")
  end
  if broker.brokers then report.add_log("controller", broker.folder .. "/controller/broker.log") end
  return broker
end

local options = read_options()
math.randomseed(options.seed)
report.say("seed %d", options.seed)

-- These arrive while the run waits for something, and end it through the clean-up below. A Kafka that is still
-- starting is waited for, or it would be left behind.
local wait_until, interrupted, broker = command.wait_until, false, nil
for _, name in ipairs { "sigint", "sigterm" } do uv.new_signal():start(name, function() interrupted = true end) end
command.wait_until = function(condition, ...)
  return wait_until(function()
    if interrupted and broker then error(report.INTERRUPTED, 0) end
    return condition()
  end, ...)
end

local passed, failure = pcall(function()
  local variants = list_variants(options)
  broker = start_kafka(options)
  if broker.brokers then return cluster_trial.run(broker, variants, options) end
  local network = options.drops and relay.start(broker)
  for _, variant in ipairs(variants) do run_alone(variant, broker, network, options) end
end)
command.wait_until = wait_until
if options.logs or not passed then
  report.keep_logs(options.logs or assert(uv.fs_mkdtemp(uv.os_tmpdir() .. "/neap-chaos-XXXXXX")))
end
command.clean_up()
if broker and not options.attach then broker:destroy() end
command.clean_up()
if not passed then io.stderr:write(("chaos FAILED with seed %d: %s\n"):format(options.seed, failure)) end
os.exit(passed)
