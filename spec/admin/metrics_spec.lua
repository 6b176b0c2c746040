local command = require "spec.support.command"
local endpoint = require "spec.admin.endpoint"

local ODD = [[
return { process = function() end, init = function(_, context)
  local metrics = context.container.metrics
  metrics:counter("seen", { page = 'a"b\\c\nd\255\0é' }):inc(2)
  metrics:counter("seen", { page = "\255" }):inc(3)
  metrics:counter("seen", { page = "\\xFF" }):inc(4)
  metrics:counter("seen", { ["a.b"] = "1", ["a-b"] = "2", le = "3", __name__ = "4", ["9"] = "5" }):inc()
  metrics:counter("seen"):inc(5)
  metrics:counter("seen", { page = "" }):inc(6)
  metrics:counter("seen_total"):inc(7)
  metrics:counter("page.views"):inc(8)
  metrics:counter("pageViews"):inc(9)
  metrics:counter("neap.errors"):inc(10)
  metrics:counter('1st "try"\n\255\\'):inc(11)
  metrics:gauge("件数"):set(0.1)
  metrics:gauge("process_open_fds"):set(-1)
  metrics:gauge("size_count"):set(-math.huge)
  metrics:gauge("left_total"):set(2 ^ 53)
  local size = metrics:histogram("size", { le = "x" })
  for _, observation in ipairs { 1, 3, 1e9 } do size:observe(observation) end
  metrics:gauge("done"):set(1)
end }
]]

local function assert_lines(text, lines)
  for _, line in ipairs(lines) do
    assert(text:find("\n" .. line .. "\n", 1, true), ("no line %s in:\n%s"):format(line, text))
  end
end

local function await_ratio(job, test, what)
  job.process:wait_until(function()
    local ratio = tonumber(job:get("/metrics").body:match "\nneap_busy_ratio (%S+)" or "")
    return ratio and test(ratio)
  end, what)
end

describe("/metrics", function()
  after_each(command.clean_up)

  local function scrape_odd()
    local job = endpoint.start(ODD)
    local text = job:wait_for_metric "\ndone 1\n"
    job:stop()
    return text
  end

  it("counts messages, and tells what the process uses", function()
    local job = endpoint.start(endpoint.ECHO)
    job:send {}
    job:send {}
    local text = job:wait_for_metric 'neap_messages_out_total{stream="results"} 2\n'
    assert_lines(text, { "# TYPE neap_messages_in_total counter", 'neap_messages_in_total{stream="events"} 2' })
    assert.is_true(tonumber(text:match "\nprocess_resident_memory_bytes (%S+)") > 1e6)
    assert.is_true(tonumber(text:match "\nprocess_cpu_seconds_total (%S+)") > 0)
    assert.matches("^text/plain; version=0.0.4", job:get("/metrics").headers["content-type"])
    job:stop()
  end)

  it("tells how long calls take, and counts those that it did not time", function()
    local job = endpoint.start [[
      return { process = function(_, envelope, collector)
        if envelope.value == "slow" then os.execute "sleep 0.1" end
        collector:send("results", nil, 1)
      end }]]
    local function histogram(text)
      local function number(suffix)
        return tonumber(text:match("\nneap_call_duration_seconds_" .. suffix .. " (.-)\n"))
      end
      return number "count", number 'bucket{le="0.05"}'
    end
    -- Only the first call after a sleep is sure to be timed, and a scrape is not of one instant.
    await_ratio(job:wait_until_ready(), function(ratio) return ratio > 0 and ratio < 1 end, "a sleep")
    job:send "slow"
    job:wait_for_metric 'neap_messages_out_total{stream="results"} 1\n'
    local count, quick = histogram(job:get("/metrics").body)
    assert.is_true(quick < count)

    command.append(job.folder .. "/events.jsonl", ("1\n"):rep(10000))
    job:wait_for_metric(("neap_call_duration_seconds_count %d\n"):format(count + 10000))
    job:stop()
  end)

  it("tells how busy the loop is", function()
    local job = endpoint.start 'return { process = function() os.execute "sleep 2.1" end }'
    job:wait_until_ready():send(1)
    await_ratio(job, function(ratio) return ratio > 0.3 and ratio <= 1 end, "a busy loop")
    await_ratio(job, function(ratio) return ratio >= 0 and ratio < 0.1 end, "an idle loop")
    job:stop()
  end)

  it("gives every odd name and label a distinct, valid form", function()
    local text = scrape_odd()
    assert_lines(text, {
      [[seen_total{page="a\"b\\c\nd\\xFF\\x00é"} 2]],
      [[seen_total{page="\\xFF"} 3]],
      [[seen_total{page="\\xFF",duplicate="2"} 4]],
      'seen_total{label_9="5",label__name__="4",a_b="2",a_b_2="1",le_2="3"} 1',
      "seen_total 5",
      'seen_total{duplicate="2"} 6',
      "seen_2_total 7",
      "page_views_total 8",
      "page_views_2_total 9",
      "script_neap_errors_total 10",
      "script_1st_try__total 11",
      "script_ 0.1",
      "process_open_fds_2 -1",
      "size_count_value -Inf",
      "left_total_value 9007199254740992",
      'size_bucket{le_2="x",le="0.5"} 0',
      'size_bucket{le_2="x",le="1"} 1',
      'size_bucket{le_2="x",le="100000000"} 2',
      'size_bucket{le_2="x",le="+Inf"} 3',
      'size_sum{le_2="x"} 1000000004',
      'size_count{le_2="x"} 3',
    })
    assert.is_truthy(utf8.len(text))
  end)

  describe("in a job with event time", function()
    local WATERMARK = 'neap_watermark_ms{task="Partition 0"} 1700000000123'

    local function scrape_before_and_after()
      local job = endpoint.start(endpoint.WINDOWS):wait_until_ready()
      local before = job:get("/metrics").body
      job:send { at = 1700000000123 }
      return before, job:wait_for_metric "\nneap_watermark_ms{"
    end

    it("has each task's watermark to the millisecond, and none before there is one", function()
      local before, after = scrape_before_and_after()
      assert.not_matches("neap_watermark_ms", before)
      assert_lines(after, { "# TYPE neap_watermark_ms gauge", WATERMARK })
    end)

    it("passes promtool, but for its dislike of a name in milliseconds", function()
      local promtool = endpoint.find_program "promtool"
      if not promtool then return pending "promtool is not installed" end
      local _, text = scrape_before_and_after()
      local result = command.run({ "check", "metrics" }, { program = promtool, stdin = text })
      assert.are.equal("neap_watermark_ms metric names should not contain abbreviated units\n", result.stderr)
    end)
  end)

  it("passes promtool", function()
    local promtool = endpoint.find_program "promtool"
    if not promtool then return pending "promtool is not installed" end
    local result = command.run({ "check", "metrics" }, { program = promtool, stdin = scrape_odd() })
    assert.are.same({ status = 0, stdout = "", stderr = "" }, result)
  end)
end)
