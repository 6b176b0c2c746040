local command = require "spec.support.command"
local endpoint = require "spec.admin.endpoint"
local uv = require "luv"

local MARKUP = "</pre><img src=data:, onerror=document.title=1><script>document.title=2</script>"

-- The page as a browser has it after a few polls.
local function render(browser, job)
  local result = command.run({
    "--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking",
    "--disable-component-update", "--disable-sync", "--no-proxy-server", "--user-data-dir=" .. command.folder(),
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    uv.getuid() == 0 and "--no-sandbox" or {}, -- Chromium has no sandbox for root.
    "--virtual-time-budget=3500", "--dump-dom", ("http://127.0.0.1:%d/"):format(job.port),
  }, { program = browser })
  assert(result.status == 0, result.stderr)
  return (result.stdout:gsub("<script nonce.-</script>", "", 1))
end

local function text_of(page, id)
  return page:match(('id="%s"[^>]*>([^<]*)<'):format(id:gsub("%-", "%%-")))
end

describe("the status page", function()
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
    local browser = endpoint.find_program("chromium", "chromium-browser", "google-chrome")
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
    assert.matches('<td>Partition 0</td><td><span class="state held">held</span></td><td>events</td>', page, 1, true)

    local as_text = MARKUP:gsub("[<>]", { ["<"] = "&lt;", [">"] = "&gt;" })
    for _, heading in ipairs { "Partition 0 is held", "The last reload failed" } do
      assert.matches(as_text, page:match("<h2>" .. heading .. "</h2><pre>(.-)</pre>"), 1, true)
    end
    assert.not_matches("<img", page)
    assert.not_matches("<script", page)
    job:stop()
  end)
end)
