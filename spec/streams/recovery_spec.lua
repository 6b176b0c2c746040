local graph = require "spec.support.graph"

local send_at, values = graph.send_at, graph.values

local function counting(id, spec, output)
  return ('graph:input "a":window("%s", neap.%s):aggregate(zero, count, add):map(brief):send_to "%s"\n')
    :format(id, spec, output or "out")
end

local TENS = counting("w", 'tumbling(10, { late = "late" })')

describe("operator state", function()
  after_each(graph.clean_up)

  it("counts nothing twice after a crash, and remembers the watermark", function()
    local job = graph.start(TENS)
    send_at(job, "k", { 21, 22 })
    job:advance(5000)
    job:crash()
    job:restart()
    send_at(job, "k", { 5, 23 })
    job:crash()
    job:restart()
    job:finish()

    assert.are.same({ "k 20-30 3" }, values(job))
  end)

  it("stays with its id while a reload adds and removes other operators", function()
    local job = graph.start(TENS)
    send_at(job, "k", { 11 })
    assert.is_true(graph.reload(job, counting("new", "tumbling(100)", "other") .. TENS))
    send_at(job, "k", { 12, 1 })
    assert.is_true(graph.reload(job, counting("new", "tumbling(100)", "other")))
    send_at(job, "k", { 13 })
    assert.is_true(graph.reload(job, TENS .. counting("new", "tumbling(100)", "other")))
    job:finish()

    assert.are.same({ "k 10-20 2" }, values(job))
    assert.are.same({ "k 0-100 3" }, values(job, "other"))
  end)

  it("lets open windows close with their old bounds when a reload changes the length", function()
    local job = graph.start(TENS)
    send_at(job, "k", { 1 })
    assert.is_true(graph.reload(job, counting("w", "tumbling(100)")))
    send_at(job, "k", { 2, 100 })

    assert.are.same({ "k 0-10 1", "k 0-100 1" }, values(job))
  end)

  it("refuses a reload that turns open windows into sessions, and runs on", function()
    local job = graph.start(TENS)
    send_at(job, "k", { 1 })

    assert.matches("window 'w': it still holds aligned windows.* give it a new id",
      select(2, graph.reload(job, counting("w", "session(10)"))))
    send_at(job, "k", { 2, 10 })
    assert.are.same({ "k 0-10 2" }, values(job))
  end)

  it("lets a run after the end of the stream open later windows, but not those already sent", function()
    local job = graph.start(TENS)
    send_at(job, "k", { 1 })
    job:finish()
    job:restart()
    send_at(job, "k", { 2, 10 })
    job:finish()

    assert.are.same({ "k 0-10 1", "k 10-20 1" }, values(job))
    assert.are.equal(1, #job:output "late")
  end)

  it("keeps windows open when a run only catches up", function()
    local job = graph.start(TENS, { run_until = "caught-up", records = { a = graph.records_at("k", { 1, 11 }) } })
    assert.is_false(job:is_running())
    assert.are.same({ "k 0-10 1" }, values(job))

    job:restart { run_until = "end", records = { a = graph.records_at("k", { 12 }) } }
    assert.are.same({ "k 10-20 2" }, values(job))
  end)
end)

describe("a function that raises", function()
  after_each(graph.clean_up)

  local function guarded(check)
    return ([[
      graph:input "a":window("w", neap.tumbling(10, { late = "late" })):aggregate(zero, add)
        :flat_map(function(pane, key) return { "before " .. key, pane } end)
        :map(function(pane, key) if type(pane) == "string" then return pane end; %s; return brief(pane, key) end)
        :send_to "out"]]):format(check)
  end

  it("under skip leaves no trace of its message, not even in the watermark", function()
    local job = graph.start(TENS .. 'graph:input "a":map(function(value) assert(value == 1) end)',
      { config = { ["task.on.error"] = "skip" } })
    send_at(job, "k", { 1 })
    job:send("a", "k", "bad", { timestamp = 500 })
    job:advance(5000)
    job:restart()
    job:send("a", "k", "bad", { timestamp = 500 })
    send_at(job, "k", { 2, 10 })

    assert.are.same({ "k 0-10 2" }, values(job))
    assert.are.same({}, values(job, "late"))
  end)

  it("with a retry while panes are sent has them all sent once, later", function()
    local job = graph.start(guarded 'if key == "y" and neap.now_ms() < 100 then error(neap.retry(100)) end')
    send_at(job, "x", { 1 })
    send_at(job, "y", { 1, 10 })
    assert.are.same({}, values(job))

    job:advance(100)
    assert.are.same({ "before x", "x 0-10 1", "before y", "y 0-10 1" }, values(job))
  end)

  it("on a pane under hold sends it after the fix", function()
    local job = graph.start(guarded 'error "oops"', { config = { ["task.on.error"] = "hold" } })
    send_at(job, "k", { 1, 10 })
    assert.is_true(graph.reload(job, guarded ""))

    assert.are.same({ "before k", "k 0-10 1" }, values(job))
  end)

  it("on a pane fails the job, with the script's line", function()
    local job = graph.start(guarded 'error "oops"')

    assert.error_matches(function() send_at(job, "k", { 1, 10 }) end, "build[%w.]*:3: oops")
  end)

  it("on a pane under dead_letter costs only that pane, and not the message that closed it", function()
    local job = graph.start(guarded 'assert(key ~= "bad", "oops")',
      { config = { ["task.on.error"] = "dead_letter", ["task.dead.letter.stream"] = "dead" } })
    send_at(job, "bad", { 1 })
    send_at(job, "good", { 1, 10, 11, 20 })
    job:advance(1)

    assert.are.same({ "before good", "good 0-10 1", "before good", "good 10-20 2" }, values(job))
    local letters = job:output "dead"
    assert.are.same({ 1, "bad" }, { #letters, letters[1].key })
    assert.matches("pane from 0 to 10 of key bad: .*oops", letters[1].headers[2].value)
    assert.are.equal(1, job:metric "neap_streams_failed_panes_total")
  end)

  it("on a pane under skip does not keep the stream from ending", function()
    local job = graph.start(guarded 'assert(key ~= "bad")', { config = { ["task.on.error"] = "skip" } })
    send_at(job, "bad", { 1 })
    send_at(job, "good", { 1 })
    job:finish()
    job:advance(1)

    assert.is_false(job:is_running())
    assert.are.same({ "before good", "good 0-10 1" }, values(job))
  end)
end)
