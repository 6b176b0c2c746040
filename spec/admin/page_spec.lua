local command = require "spec.support.command"
local endpoint = require "spec.admin.endpoint"
local neap = require "neap"
local uv = require "luv"

local MARKUP = "</pre><img src=data:, onerror=document.title=1><script>document.title=2</script>"

-- The page as a browser has it after a few polls. The name jobs.test leads to this machine too.
local function render(browser, job, host, fragment)
  local result = command.run({
    "--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking",
    "--disable-component-update", "--disable-sync", "--no-proxy-server", "--user-data-dir=" .. command.folder(),
    "--host-resolver-rules=MAP jobs.test 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    uv.getuid() == 0 and "--no-sandbox" or {}, -- Chromium has no sandbox for root.
    "--virtual-time-budget=3500", "--dump-dom",
    ("http://%s:%d/%s"):format(host or "127.0.0.1", job.port, fragment or ""),
  }, { program = browser })
  assert(result.status == 0, result.stderr)
  return (result.stdout:gsub("<script nonce.-</script>", "", 1))
end

local function text_of(page, id)
  return page:match(('id="%s"[^>]*>([^<]*)<'):format(id:gsub("%-", "%%-")))
end

-- Serves a job's page with this status in place of its own, so that no spec has to sit through a stall.
local function serve_with_status(job, status)
  local page, server = job:get "/", uv.new_tcp()
  assert(server:bind("127.0.0.1", 0))
  assert(server:listen(16, function()
    local client = uv.new_tcp()
    server:accept(client)
    client:read_start(function(_, request)
      client:read_stop()
      local is_status = request and request:find "^GET /status"
      local body = is_status and neap.json.encode(status) or page.body
      client:write(("HTTP/1.0 200 OK\r\nContent-Type: %s\r\nContent-Security-Policy: %s\r\n\r\n%s"):format(
        is_status and "application/json" or "text/html", page.headers["content-security-policy"], body),
        function() client:close() end)
    end)
  end))
  finally(function()
    server:close()
    uv.run "nowait"
  end)
  return { port = server:getsockname().port }
end

describe("the status page", function()
  local browser = endpoint.find_program("chromium", "chromium-browser", "google-chrome")
  after_each(command.clean_up)

  it("runs only its own script, and loads nothing from elsewhere", function()
    local job = endpoint.start(endpoint.ECHO)
    local first, second = job:get "/", job:get "/"
    local policy = first.headers["content-security-policy"]
    assert.matches("^default%-src 'none'; script%-src 'nonce%-%x+';", policy)
    assert.matches(('<script nonce="%s">'):format(policy:match "nonce%-(%x+)"), first.body, 1, true)
    assert.are_not.equal(policy, second.headers["content-security-policy"])
    assert.not_matches("://", first.body)
    job:stop()
  end)

  it("shows the tasks, the code and the last reload, and HTML in errors as text", function()
    if not browser then return pending "Chromium is not installed" end
    local job = endpoint.start(endpoint.ECHO):wait_until_ready()
    job:reload(("error(%q)"):format(MARKUP))
    job.process:wait_for_log "reload failed"
    job:send { n = 1 }
    job:send { fail = MARKUP }
    local status = job:wait_until_held()

    local page = render(browser, job)
    assert.matches("<title>Held: watched", page)
    assert.are.same({ "watched", "held", "1", status.code_hash, "0" }, {
      text_of(page, "job"), text_of(page, "state"), text_of(page, "messages-out"), text_of(page, "code"),
      text_of(page, "rate-in"),
    })
    assert.matches("failed$", text_of(page, "reload"))
    assert.matches('<td>Partition 0</td><td><span class="state held">held</span>', page, 1, true)
    assert.matches(">waiting for a reload, %d+ s</span></td><td>events</td>", page)

    local as_text = MARKUP:gsub("[<>]", { ["<"] = "&lt;", [">"] = "&gt;" })
    for _, heading in ipairs { "Partition 0 is held", "The last reload failed" } do
      assert.matches(as_text, page:match("<h2>" .. heading .. "</h2><pre>(.-)</pre>"), 1, true)
    end
    assert.not_matches("<img", page)
    assert.not_matches("<script", page)
    assert.matches('id="graph%-section" hidden', page)
    job:stop()
  end)

  it("shows where the watermark stands, what holds it, and how many messages were late", function()
    if not browser then return pending "Chromium is not installed" end
    local job = endpoint.start(endpoint.WINDOWS)
    job:send { at = 1700000060000 }
    job:send { at = 1700000000000 }
    job:wait_for_metric "\nneap_streams_late_messages_total{"
    job:wait_for_status(function(status) return status.watermark == 1700000060000 end, "a watermark")

    local page = render(browser, job)
    assert.are.same({ "Watermark, in event time", "2023-11-14 22:14:20 UTC", "held by events, partition 0", "1" },
      { text_of(page, "time-title"), text_of(page, "watermark"), text_of(page, "held-by"), text_of(page, "late") })
    assert.matches("^[%d.]+ years behind the clock$", text_of(page, "behind"))
    assert.matches('<td>2023-11-14 22:14:20 UTC\n<span class="note">held by events, partition 0<', page, 1, true)
    assert.not_matches('id="late%-tile" hidden', page)
    assert.not_matches('<canvas id="time%-plot"[^>]* hidden', page)
    assert.are.same({ "seconds", "window · task.lua:3", "2 in, 0 out", "1 late" },
      { page:match 'class="name"[^>]*>(seconds)<.-"where"[^>]*>(.-)<.-"counts"[^>]*>(.-)<.-"late some"[^>]*>(.-)<' })
    assert.matches('class="entries"[^>]*>1 stored<', page)
  end)

  it("draws each operator below its parents and clear of the others, with any name as text", function()
    if not browser then return pending "Chromium is not installed" end
    local job = endpoint.start(endpoint.ECHO):wait_until_ready()
    local status, edges = job:status(), 0
    for i = 1, 30 do
      local parents = neap.json.array {}
      if i > 3 then parents[1] = status.operators[i - 1 - i * 7 % 3].name end
      if i % 4 == 0 then parents[2] = status.operators[i // 4].name end
      status.operators[i] = { name = i == 9 and MARKUP or "step-" .. i, kind = "map", where = "/jobs/<img>.lua:" .. i,
        parents = parents, ["in"] = i, out = 2 * i, entries = i % 5 == 0 and 1234567 or nil }
      edges = edges + #parents
    end

    local page, boxes = render(browser, serve_with_status(job, status)), {}
    local BOX = 'translate%((.-),(.-)%)"><title>(.-)\n.-width="(%d+)" height="(%d+)"'
    for x, y, name, width, height in page:gmatch(BOX) do
      local box = { left = tonumber(x), top = tonumber(y), right = x + width, bottom = y + height }
      for other, placed in pairs(boxes) do
        assert(box.left > placed.right or placed.left > box.right or box.top > placed.bottom or placed.top > box.bottom,
          name .. " overlaps " .. other)
      end
      boxes[name:gsub("&lt;", "<"):gsub("&gt;", ">")] = box
    end
    local width, height = page:match 'viewBox="0 0 (%S+) (%S+)"'
    for _, operator in ipairs(status.operators) do
      local box = boxes[operator.name]
      assert(box.left >= 0 and box.right <= tonumber(width) and box.bottom <= tonumber(height), operator.name)
      for _, parent in ipairs(operator.parents) do assert.is_true(boxes[parent].bottom < box.top) end
    end
    assert.are.equal(edges, select(2, page:gsub('class="edge"', "")))
    assert.matches('class="name"[^>]*>&lt;/pre&gt;[^<]*…[^<]*script&gt;<', page)
    assert.matches("<title>step%-5\nmap at /jobs/&lt;img&gt;.lua:5\n5 in, 10 out\n1,234,567 stored</title>", page)
    assert.matches('class="entries"[^>]*>1.23M stored<', page)
    assert.not_matches("<img", page)
  end)

  it("plots a live watermark by its distance from the clock, and names what a task with none waits for", function()
    if not browser then return pending "Chromium is not installed" end
    local job = endpoint.start(endpoint.ECHO):wait_until_ready()
    local status = job:status()
    status.watermark = os.time() * 1000 - 1200000
    status.tasks[1].watermark_held_by = { stream = MARKUP, partition = 3 }

    local page = render(browser, serve_with_status(job, status))
    assert.are.equal("Watermark, behind the clock", text_of(page, "time-title"))
    assert.matches("^2%d[%d.]* min behind the clock$", text_of(page, "behind"))
    assert.matches('<td>none yet\n<span class="note">held by &lt;/pre&gt;[^<]*, partition 3<', page)
    assert.matches('id="late%-tile" hidden', page)
  end)

  it("shows a held message under another name only once it has the token", function()
    if not browser then return pending "Chromium is not installed" end
    local job = endpoint.start(endpoint.ECHO, { "--set", "admin.token=open-sesame" })
    job:send { fail = "no", card = "4111-1111" }
    job:wait_until_held()

    local page = render(browser, job, "jobs.test")
    assert.matches("value: [private]", page, 1, true)
    assert.matches('<section id="private">', page, 1, true)
    page = render(browser, job, "jobs.test", "#token=open-sesame")
    assert.matches("4111-1111", page, 1, true)
    assert.matches('<section id="private" hidden', page, 1, true)
  end)

  it("shows what each task waits for, and puts a stall at the top", function()
    if not browser then return pending "Chromium is not installed" end
    local job = endpoint.start 'return { process = function() error(require("neap").retry(600000)) end }'
    job:send {}
    local status = job:wait_for_status(function(found) return found.waiting_for ~= neap.json.null
      and found.waiting_for.cause == "retry" end, "a wait")
    local brief = status.tasks[1]
    brief.waiting_for.seconds = 29
    status.waiting_for = { cause = "replicas", detail = MARKUP, since_ms = 1000, seconds = 30 }
    status.tasks[2] = { name = "Partition 1", state = "running", inputs = brief.inputs,
      waiting_for = status.waiting_for }

    local page = render(browser, serve_with_status(job, status))
    assert.matches("<title>Stalled: watched", page)
    assert.are.equal("stalled", text_of(page, "state"))
    assert.matches("<h2>Stalled: waiting for in%-sync replicas</h2><pre>&lt;/pre&gt;", page)
    assert.matches("</pre><p[^>]*>Partition 1, since", page)
    assert.are.equal(1, select(2, page:gsub("<h2>Stalled", "")))
    assert.matches("retrying</span><span[^>]*>waiting for a retry, 29 s<", page)
    assert.matches("stalled</span><span[^>]*>waiting for in%-sync replicas, 30 s<", page)
    assert.not_matches("<img", (page:gsub('title="[^"]*"', "")))
  end)
end)
