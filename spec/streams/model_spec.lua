-- Seeded, out-of-order input through every kind of window and join, with faults in between, against brute force.
local graph = require "spec.support.graph"
local model = require "spec.support.window_model"

local SEEDS = tonumber(os.getenv "NEAP_MODEL_SEEDS") or 4
local MESSAGES = 150

-- Outputs of a run that crashes repeat under at_least_once, and so could not be compared.
local CONFIG = { ["job.guarantee"] = "exactly_once", ["log.level"] = "error" }

local COLLECT = [[:aggregate(function() return {} end,
    function(ids, id) ids[#ids + 1] = id; return ids end,
    function(earlier, later) return table.move(later, 1, #later, #earlier + 1, earlier) end)
  :map(function(pane, key)
    table.sort(pane.value)
    pane.value = table.concat(pane.value, ",")
    return brief(pane, key)
  end):send_to "out"]]

local random = math.random

local KINDS = {
  tumbling = function(grace)
    local length = random(5, 40)
    return { length = length, step = length, grace = grace }, ("tumbling(%d, %%s)"):format(length)
  end,
  hopping = function(grace)
    local length = random(10, 40)
    local step = random(3, length)
    return { length = length, step = step, grace = grace }, ("hopping(%d, %d, %%s)"):format(length, step)
  end,
  session = function(grace)
    local gap = random(3, 25)
    return { gap = gap, grace = grace }, ("session(%d, %%s)"):format(gap)
  end,
}

-- A feed is one input, or one partition of "a". `exact` says whether a backlog is read in a known order.
local SHAPES = {
  ["one input"] = { feeds = { "a" }, source = 'graph:input "a"', exact = true },
  ["two inputs"] = {
    feeds = { "a", "b" }, source = 'graph:input "a":merge(graph:input "b")', inputs = graph.TWO_INPUTS, exact = true,
  },
  ["one partition, repartitioned"] = {
    feeds = { 0 }, source = 'graph:input "a":partition_by("p", by_key)', exact = true,
  },
  ["three partitions, repartitioned"] = {
    feeds = { 0, 1, 2 }, source = 'graph:input "a":partition_by("p", by_key)', partitions = 3,
  },
  ["two partitions, repartitioned twice"] = {
    feeds = { 0, 1 },
    source = 'graph:input "a":partition_by("p", function(_, key) return key .. "!" end)'
      .. ':partition_by("q", function(_, key) return key:sub(1, -2) end)',
    partitions = 2,
  },
}

local function random_messages(feeds)
  local messages, clock, feed = {}, 100, feeds[1]
  for id = 1, MESSAGES do
    clock = clock + random(0, 5)
    if random(3) == 1 then feed = feeds[random(#feeds)] end
    local time = clock - (random(4) == 1 and random(0, 70) or 0)
    messages[id] = { id = id, key = "k" .. random(4), time = time, feed = feed }
  end
  return messages
end

-- Each kind of fault comes once in about `rarity` calls.
local function disturb(job, all_tasks, rarity)
  local roll = random(rarity)
  if roll == 1 then
    assert.is_true(job:reload {})
  elseif roll == 2 then
    job:assign {}
    job:assign(all_tasks)
  elseif roll == 3 then
    job:advance(random(300))
  elseif roll == 4 then
    job:restart()
  end
end

-- For a crash, a function stalls the task at a backlog's last record, so that there is unfinished work to lose.
local function run(body, shape, messages)
  local job = graph.start(body, { inputs = shape.inputs, partitions = shape.partitions, config = CONFIG })
  local all_tasks, rarity, i = {}, shape.exact and 12 or 70, 1
  for partition = 1, shape.partitions or 1 do all_tasks[partition] = partition - 1 end
  while i <= #messages do
    local feed, backlog = messages[i].feed, {}
    repeat
      local partition = math.type(feed) and feed or 0
      backlog[#backlog + 1] = { key = messages[i].key, value = i, timestamp = messages[i].time, partition = partition }
      i = i + 1
    until not shape.exact or i > #messages or messages[i].feed ~= feed or random(8) == 1
    local crashes = random(rarity) == 1
    if crashes then job:eval("STALL_AT = " .. i - 1) end
    job:send_all(math.type(feed) and "a" or feed, backlog)
    if crashes then
      job:crash()
      job:restart()
    end
    disturb(job, all_tasks, rarity)
  end
  job:finish()
  assert.is_false(job:is_running())
  return job
end

local STALL = ":filter(function(id) if id == STALL_AT then error(neap.retry(1000)) end; return true end)"

describe("against a brute-force model", function()
  after_each(graph.clean_up)

  for kind, draw in pairs(KINDS) do
    for name, shape in pairs(SHAPES) do
      it(("%s windows over %s agree"):format(kind, name), function()
        local late_count = 0
        for seed = 1, SEEDS do
          math.randomseed(seed)
          local spec, text = draw(random(0, 1) * random(20))
          local messages = random_messages(shape.feeds)
          local options = ('{ grace_ms = %d, late = "late" }'):format(spec.grace)
          local job = run(shape.source .. STALL .. ':window("w", neap.' .. text:format(options) .. ")" .. COLLECT,
            shape, messages)

          local panes, late = model.windows(messages, shape.feeds, spec)
          assert.are.same(panes, graph.sorted(job), "seed " .. seed)
          assert.are.same(late, graph.sorted(job, "late"), "seed " .. seed)
          late_count = late_count + #late
          graph.clean_up()
        end
        assert.is_true(late_count > 0)
      end)
    end
  end

  it("joins agree", function()
    local shape = SHAPES["two inputs"]
    for seed = 1, 4 * SEEDS do
      math.randomseed(seed)
      local spec, messages = { ttl = random(5, 40), grace = random(0, 1) * random(40) }, random_messages(shape.feeds)
      local job = run(([[
        graph:input "a"%s:join("j", graph:input "b"%s, function(a, b) return a .. "+" .. b end,
          { ttl_ms = %d, grace_ms = %d }):send_to "out"]]):format(STALL, STALL, spec.ttl, spec.grace), shape, messages)

      local expected = model.join(messages, spec)
      assert.is_true(#expected > 0)
      assert.are.same(expected, graph.sorted(job), "seed " .. seed)
      graph.clean_up()
    end
  end)
end)
