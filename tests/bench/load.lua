-- wrk script: sends the request that a plan describes, checks every reply, and times one turn.
--
-- The plan is a file of "name value" lines: seconds, untimedReplies, method, status, expect (text
-- that a reply must hold), body, firstId, header (repeatable) and token (repeatable). In the body
-- and the headers, @ID@ becomes a counter and @TOKEN@ the next token. With `carry`, a pattern, each
-- reply's match joins the tokens, as rotating refresh tokens need.
--
-- wrk's own rate would count the opening of connections, and its duration is in whole seconds.
local ffi = require("ffi")
ffi.cdef([[
  struct timespec { long seconds, nanoseconds; };
  int clock_gettime(int clock, struct timespec *time);
  int getpid(void);
  int kill(int pid, int signal);
]])
local CLOCK_MONOTONIC, SIGINT = 1, 2
local CONNECTING_SECONDS = 0.1

local plan = { header = {}, token = {} }
local pieces, slot = {}, {} -- the request, cut at its marks, and the place that each mark fills
local sent, replies, wrong = 0, 0, 0
local connected_at, start
local worker

local time = ffi.new("struct timespec")
local function now()
  ffi.C.clock_gettime(CLOCK_MONOTONIC, time)
  return tonumber(time.seconds) + tonumber(time.nanoseconds) / 1e9
end

-- The counts so far. The ticks are those of the servers' core, where waiting for the disk is not idle.
local function snapshot()
  local file = io.open("/proc/stat")
  local ticks = {}
  for field in file:read("*a"):match("cpu0 ([^\n]*)"):gmatch("%d+") do table.insert(ticks, tonumber(field)) end
  file:close()
  local all = 0
  for i = 1, 8 do all = all + ticks[i] end
  return { time = now(), replies = replies, idle = ticks[4], all = all }
end

function setup(thread)
  worker = thread
end

function init(args)
  for line in io.lines(args[1]) do
    local name, value = line:match("^(%S+) (.*)$")
    if type(plan[name]) == "table" then table.insert(plan[name], value) else plan[name] = value end
  end
  for _, name in ipairs({ "status", "seconds", "firstId", "untimedReplies" }) do plan[name] = tonumber(plan[name]) end
  plan.headers = {}
  for _, header in ipairs(plan.header) do
    local name, value = header:match("^([^:]+): (.*)$")
    plan.headers[name] = value
  end
  -- Ids have one width and tokens one length, so Content-Length can be worked out once.
  local body = (plan.body or ""):gsub("@ID@", "@ID@IDID@")
  local length = #body:gsub("@TOKEN@", string.rep("x", #(plan.token[1] or "")))
  local text = wrk.format(plan.method, nil, plan.headers, body)
    :gsub("Content%-Length: %d+", "Content-Length: " .. length)
  for before, mark in (text:gsub("@ID@IDID@", "\1"):gsub("@TOKEN@", "\2") .. "\3")
    :gmatch("([^\1-\3]*)([\1-\3])") do
    table.insert(pieces, before)
    table.insert(pieces, "")
    slot[mark] = #pieces
  end
  connected_at = now() + CONNECTING_SECONDS
end

function request()
  if slot["\1"] then pieces[slot["\1"]] = plan.firstId + sent end
  if slot["\2"] then pieces[slot["\2"]] = plan.token[sent % #plan.token + 1] end
  sent = sent + 1
  return table.concat(pieces)
end

-- wrk's main thread sleeps until it is interrupted, and then done() reads the global `counts`.
local function finish()
  local last = snapshot()
  counts = string.format('"sent":%d,"replies":%d,"seconds":%f,"idleTicks":%d,"ticks":%d,"wrong":%d', sent,
    last.replies - start.replies, last.time - start.time, last.idle - start.idle, last.all - start.all, wrong)
  wrk.thread:stop()
  ffi.C.kill(ffi.C.getpid(), SIGINT)
end

function response(status, _, body)
  if counts then return end
  replies = replies + 1
  if status ~= plan.status or not body:find(plan.expect, 1, true) then
    wrong = wrong + 1
    if wrong == 1 then io.stderr:write("wrong reply: ", status, " ", body:sub(1, 300), "\n") end
  elseif plan.carry then
    table.insert(plan.token, body:match(plan.carry))
  end
  if not start then
    if replies > plan.untimedReplies and now() >= connected_at then start = snapshot() end
  elseif now() >= start.time + plan.seconds then
    finish()
  end
end

function done(summary, latency)
  local errors = summary.errors
  print(string.format('{%s,"p50":%f,"p99":%f,"max":%f,"errors":%d}', assert(worker:get("counts"), "the replies stopped"),
    latency:percentile(50) / 1e3, latency:percentile(99) / 1e3, latency.max / 1e3,
    errors.connect + errors.read + errors.write + errors.timeout))
end
