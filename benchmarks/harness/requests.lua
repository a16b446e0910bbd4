-- Makes wrk go round the requests in a file, and print how many it completed a second.
-- Each line has a method, a path, an Authorization header and a body, with tabs between them.

local requests, sent = {}, 0

local function fail(reason)
  io.stderr:write(reason, "\n")
  os.exit(1)
end

function init(arguments)
  for line in io.lines(arguments[1]) do
    local method, path, token, body = line:match("^(.-)\t(.-)\t(.-)\t(.*)$")
    local headers = { ["Authorization"] = token, ["Content-Type"] = body ~= "" and "application/json" or nil }
    requests[#requests + 1] = wrk.format(method, path, headers, body ~= "" and body or nil)
  end
end

function request()
  sent = sent + 1
  return requests[(sent - 1) % #requests + 1]
end

function response(status)
  if status < 200 or status > 299 then
    fail("a request was answered with status " .. status)
  end
end

function done(summary)
  local errors = summary.errors
  if errors.connect + errors.read + errors.write + errors.timeout > 0 then
    fail("a connection failed or timed out")
  elseif summary.requests == 0 then
    fail("no request was answered in time")
  end
  print(summary.requests / summary.duration * 1e6)
end
