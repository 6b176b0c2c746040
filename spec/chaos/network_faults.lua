-- Loses, holds up or repeats requests between a job and its broker.
local command = require "spec.support.command"
local relay = require "spec.support.kafka_relay"
local report = require "spec.chaos.report"

local REQUESTS = { "PRODUCE", "ADD_PARTITIONS_TO_TXN", "TXN_OFFSET_COMMIT", "END_TXN" }

-- `trap` is a method of the relay. A cut is made here, as `cut_before_answer` could come after the fault has ended.
local drops = {
  { name = "lose the answer to", trap = "lose_answer" },
  { name = "cut all connections at", trap = "lose_answer", cuts = true },
  { name = "deliver late", trap = "delay" },
  { name = "hold up", trap = "hold" },
}

return function(run)
  local options, network = run.options, run.network
  assert(options.records > 2 * options.drops, "for --drops, every fault needs two records")
  for left = options.drops, 1, -1 do
    local drop, request = drops[math.random(#drops)], REQUESTS[math.random(#REQUESTS)]
    local count, lasting_ms = (options.records - run.tally.fed) // (2 * left), math.random(2 * run.session_ms)
    report.say("  %s %s, for %d ms, at record %d", drop.name, request, lasting_ms, run.tally.fed)
    local let_arrive = network[drop.trap](network, relay[request])
    run:feed_around(count, 1)
    run.tally:flush()
    run:await(function() return network.sprung end, "the chosen request")
    if drop.cuts then network:cut() end
    local until_ms = command.now_ms() + lasting_ms
    run:feed_around(count, 10)
    run:await(function() return command.now_ms() >= until_ms end, "the fault's end")
    network:mend()
    network:release()
    if let_arrive then let_arrive() end
  end
  return options.drops .. " network faults"
end
