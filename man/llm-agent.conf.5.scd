llm-agent.conf(5)

# NAME

llm-agent.conf - the settings of llm-agent

# DESCRIPTION

The file is in _~/.config/llm-agent_, or in *$LLM_AGENT_HOME*. It is optional, and the files in _conf.d/_ beside it are
read after it. Its syntax is that of *llmd.conf*(5).

# CONVERSATIONS

## [agent]

A turn is all that the agent does for one message. A step is one request to the model.

*model* = llmd's default
	The model for new sessions.

*temperature* = the model's own

*max_answer_tokens* = 0
	The most that the model may write in one step. 0 leaves it to the model.

*guided* = no
	For models of under 2 billion parameters or so. Each turn must then begin with a tool call, calls come one at a time,
	and the model must answer once it has repeated one. That step offers no tools, so it misses the prompt cache.
	The model gets no plan, no sub-agents, and no absolute path to garble.

*max_steps* = 100, *max_tokens* = 0, *max_cost* = 0, *timeout* = 0
	Limits for a turn, with its sub-agents and summaries; for the last three, 0 means none. Tokens are those of all
	prompts and answers, cached ones too. Tokens and cost are checked between steps, so the last step can pass them. A cost
	limit needs a *[price]* for a remote model in *llmd.conf*(5).

*tool_timeout* = 2m
	For a tool that has no time limit of its own.

*max_retries* = 3
	After so many more replies in a row whose calls are all invalid or cut off, the turn ends.

*max_repeats* = 4
	How often a call may give the same result, with no new call between, before the turn ends. The model is warned from
	the third time.

*breaker_failures* = 3, *breaker_time* = 1m
	A tool that breaks or times out so many times in a row is paused for this time.

*parallel_calls* = 8
	How many calls of one reply run at once.

*max_depth* = 1
	How deep sub-agents may nest. With 0 there are none.

*max_listed_tools* = 20
	With more tools than this, the model sees the built-in ones and searches for the others.

*window* = the model's context
	The most tokens for a prompt and its answer. Older turns are summarized at three quarters of it. Where a provider
	names no context, 128k is assumed until it refuses a prompt.

*talk_tokens* = 1400
	A conversation that is mostly short turns is summarized once they pass this, whatever the window. 0 turns that off.

*result_size* = 20K, *result_file_size* = 64M
	A tool's result is cut in the middle beyond the first, or sooner in a small window. Up to the second is kept in a file
	that the model can read.

```
[agent]
model = unsloth/Qwen3.5-4B-GGUF:Q4_K_M
max_steps = 40
timeout = 20m
```

# TOOLS AND SAFETY

## [rights NAME]

What an agent may use. *owner* and *guest* exist without a section, and one changes only what it sets.

*tools*
	Patterns of the tools that it gets. Default: all; for *guest*, memory, plan and skill.

*workspace*
	*write*, *read* or *none*. Default: write; for *guest*, none.

*readable*
	More files and folders to read and run, with commas between them. Default: none.

*writable*
	Likewise, to change. Default: none.

*variables*
	Patterns of more environment variables that programs get. Default: none.

*network*
	Whether programs may use the network, all of it. Default: no.

*unix_sockets*
	Whether programs may connect to Unix sockets. Through one such as the session bus, they can leave the sandbox.
	Default: no.

*domains*
	Patterns of the hosts that fetch reaches without asking. Default: none.

*memory*
	For all the processes of one call. Default: 4G.

*file_size*
	The largest file that a program may write. Default: 4G.

*processes*
	For one call. Default: 512.

*output*
	The most that one call's program may print. Default: 256M.

```
[rights owner]
readable = ~/.cargo/bin, ~/.cargo/registry, ~/.rustup
```

## [permit NAME]

Sets the tier of the calls that meet all its conditions. Of several that match, the strictest counts.

*tier*
	*free*, *ask* or *forbidden*. Required.

*tool*
	Patterns of tools. Default: any.

*path*
	Patterns of paths, with commas between them; the line may be repeated. One without a slash matches a name at any
	depth, and a relative one starts at the workspace. It binds the file tools, and not shell. Default: any.

*command*
	One pattern for a shell command; the line may be repeated. Default: any.

*domain*
	Patterns of hosts. Default: any.

*rights*
	Patterns of the rights for which it holds. Default: all.

```
[permit look]
tier = free
command = git status*
```

## [hook NAME]

Shell commands that run around each call, in the workspace, and get the call as JSON on stdin.

*before*
	Runs once the call is approved. If it fails, the call is refused. Default: none.

*after*
	Runs after the call. What it prints is added to the result. Default: none.

*tool*
	Patterns of tools. Default: all.

*timeout*
	Default: 30s.

*confined*
	Whether it runs in the sandbox, where it can also read _hooks/_ beside this file. Default: yes.

```
[hook lint]
tool = write, edit
after = make -s lint
```

## [sandbox]

*namespaces*
	*auto* uses them where the system allows it, *off* never, and with *required* no tool runs without them. Default: auto.

*landlock_version*
	Uses no newer version of Landlock, as on an older kernel. Default: the kernel's.

## [undo]

*enabled*
	Whether checkpoints are taken. Default: yes.

*timeout*
	After a checkpoint that takes longer, the agent says so and takes no more. Default: 15s.

*keep*
	How long checkpoints are kept, at the least. Default: 30d.

# THE WEB

## [web]

For the tools fetch and web_search.

*allow_private*
	The hosts that fetch may reach although their addresses are not public: names, which may hold \* and ?, addresses, and
	ranges such as 192.168.1.0/24. They still need approval. Default: none.

*proxy*
	The proxy for fetch: an http://, https://, socks5:// or socks5h:// URL, or *none*. Default: what $https_proxy,
	$http_proxy, $all_proxy and $no_proxy say.

*proxy_resolves*
	Whether the proxy looks up names. It must then itself refuse those that have private addresses. Default: no.

*browser*
	The name or path of a Chromium, through which fetch then renders pages. Default: none.

*max_size*
	The most for one page or image, after decompression. A page's images together may have ten times as much, and so may
	all that the browser loads for it. Default: 10M.

*max_redirects*
	Default: 10.

*max_images*
	The most images that are saved with one page. Default: 100.

*timeout*
	For one download with its redirects, one run of the browser, or one search. Default: 60s.

*searxng*
	The URL of a SearXNG server that allows the JSON format, perhaps with parameters such as ?language=de. Without it
	there is no web_search. Default: none.

*search_results*
	How many results a search gives. Default: 8.

```
[web]
searxng = http://localhost:8888
allow_private = wiki.lan, 192.168.1.0/24
```

# MCP

Servers are set up in _.mcp.json_, beside this file or in a trusted project, as other agents read it:

```
{"mcpServers": {
  "notes": {"command": "notes-server", "args": ["${HOME}/notes"]},
  "tracker": {"url": "https://tracker.example/mcp", "tokenFile": "tracker.token"}
}}
```

A program has _command_, and perhaps _args_, _env_, _cwd_ and _confine_. A remote server has _url_, and perhaps
_headers_ and _tokenFile_. Both may have _type_, _timeoutSec_ and _disabled_. docs/mcp.md describes them.

## [mcp]

*start_timeout* = 30s
	How long a server may take to start and list its tools.

*probe_timeout* = 2s
	How long a program may leave the first request of the 2026 protocol unanswered, before it is also greeted in the
	older one. Also how long a server gets to say whether it has resources.

*call_timeout* = 5m
	How long a server may take over one request, unless it has its own _timeoutSec_.

*refresh* = 10m
	Once the remembered list of a server's tools is this old, the next agent renews it in the background.

*message_size* = 32M
	The largest message from a server, and the most that the pages of one list may add up to.

# RECALL

## [recall]

How memory is searched. Where a model fails or is too slow, a search goes on without it.

*embedding_model* = _NAME_
	The model that makes vectors, or *none*. By default it is the first local embedding model that llmd lists, and
	memory stays with that one while llmd has it. After a change, run *llm-agent memory index*. A model that leaves the
	machine gets no local-only text.

*rerank_model* = _NAME_
	A model that reorders the best 30 hits. By default there is none.

*timeout* = _TIME_
	How long a search waits for each of the two models. The default is 10s.

*half_life* = _TIME_
	The age at which an item has lost half of its small bonus for being recent; 0 gives no bonus. The default is 30d.

*min_similarity* = _NUMBER_
	For recall that nobody asked for: how near in meaning an item must be, from 0 for an unrelated text to 1 for the
	same. The default is 0.35.

```
[recall]
embedding_model = sentence-transformers/all-MiniLM-L6-v2
rerank_model = cross-encoder/ms-marco-MiniLM-L6-v2
```

# FACTS AND DREAMS

## [memory]

*enabled* = yes
	Whether conversations have the core, recall and the memory tool, and are indexed. Commands that read the logs, such as
	*session search* and *memory dream*, index them either way.

*core_tokens* = 600
	The most that _USER.md_ and the _MEMORY.md_ files may add to the prompt together. You and the model are told if lines
	are left out.

*promoted_tokens* = 150
	The most that dreams may fill between the marks of one core file. With 0 they add nothing to the core.

*recall_tokens* = 200
	The most that is recalled in front of a message. With 0 the model has to search.

*dream* = yes
	Whether *llm-agent serve* dreams.

*dream_model* = _MODEL_
	The model that dreams. The default is *model* of *[agent]*, and then llmd's default.

*local_dream_model* = _MODEL_
	The model for local-only text, where *dream_model* leaves the machine. Without one that text waits.

```
[memory]
dream_model = openai/gpt-4o-mini
local_dream_model = SmolLM2-1.7B-Instruct
```

# THE KNOWLEDGE BASE

## [kb]

How *llm-agent kb* reads files, which takes effect at the next update, and how much of them is recalled.

*passage_tokens* = _N_
	The most that a passage has, with its title, by an estimate on the high side. It should fit the embedding model.
	From 32 to 1500. Default: 240.

*max_text_size* = _SIZE_
	A larger file is skipped, unless it is a PDF. The text of a PDF may have four times as much. Default: 4M.

*max_pdf_size* = _SIZE_
	A larger PDF is skipped. Default: 128M.

*recall_tokens* = _N_
	The most that the passages in front of a message may have. With 0, an agent gets none unless it searches.
	Default: 300.

# SELF-IMPROVEMENT

## [improve]

*model* = _MODEL_
	Drafts proposals. Default: the agent's model.

*judge_model* = _MODEL_
	Scores answers for *llm-agent eval*. Default: the model under test.

*max_open* = _N_
	No proposal is drafted while so many wait for a decision. Default: 1.

*per_day* = _N_
	The most drafts in 24 hours, refused ones included; 0 allows none. Default: 3.

*instruction_bytes* = _SIZE_
	The most that all learned instructions may add to the prompt. Default: 2k.

# WORKFLOWS

## [flows]

*parallel* = _N_
	The most steps of one run that use a model or a tool at once; each has a thread. Default: 8.

*max_steps* = _N_
	A run fails at so many steps, counting each item and round. Default: 200k.

*result_bytes* = _SIZE_
	Of a tool step's text. A longer one loses its middle, and says so there. Default: 8M.

```
[flows]
parallel = 2
```

# TASKS AND SCHEDULES

## [queue]

The task ledger and its workers.

*redis* = _ADDRESS_
	Keeps the ledger and the state of workflow runs in Redis or Valkey, at redis://[USER@]HOST[:PORT][/DATABASE] or
	unix:/PATH. What is in SQLite stays there. Default: none, which means SQLite.

*password_file* = _PATH_
	Holds Redis's password. Default: none.

*prefix* = _TEXT_
	What each key in Redis starts with. Default: llm-agent:

*jobs* = _NUMBER_
	How many tasks *serve* or a *worker* runs at once. Default: 4.

*timeout* = _TIME_
	The limit of each attempt, for a task that has none of its own. Default: 1d.

*claim_time* = _TIME_
	A worker that has not renewed its claim for this long is taken for dead. It renews four times as often. At least
	0.05s. Default: 30s.

*max_deliveries* = _NUMBER_
	A task that resumes becomes a dead letter once so many workers in a row have died with it. Default: 5.

*drain_time* = _TIME_
	How long a worker that is told to stop waits for tasks that cannot resume. Default: 60s.

*keep* = _TIME_
	How long a task and its log are kept after it has ended. Default: 30d.

## [serve]

How often *llm-agent serve* looks for new material. 0 means never.

*dream_every* = _TIME_
	For dreams. Default: 30m.

*reindex_every* = _TIME_
	For changed files of the knowledge base, and items in memory that lack a vector. Default: 5m.

## [task_api]

The HTTP API of *llm-agent serve*, and what its callers may ask for.

*listen* = _HOST:PORT_
	Where it listens, without TLS. Default: nowhere.

*token_file* = _PATH_
	Holds the bearer token, and is made if it is missing. Default: tasks/api.token in the state folder.

*workspaces* = _PATHS_
	The folders in or below which a task may work, separated by commas. The first is for a caller who names none.
	Default: only workspaces/api in the state folder.

*rights* = _NAMES_
	The rights that a task may have. The first is for a caller who names none. Only with *owner* does a prompt have
	your memory. Default: guest.

*yes* = _BOOLEAN_
	Whether a caller may approve the middle tier. Default: false.

*models* = _PATTERNS_
	The models that a caller may name. Default: all.

*flows* = _PATTERNS_
	The workflows that a caller may run, by name. Their agents have your memory. Default: none.

*deliver* = _PATTERNS_
	The addresses that results may be sent to. Default: none.

## [heartbeat]

An agent goes through a checklist, and speaks only if something needs attention. Nothing happens until the checklist
has an item.

*every* = _TIME_
	The interval; 0 turns it off. Default: 30m.

*file* = _PATH_
	The checklist, of at most 64 kB. Default: HEARTBEAT.md beside this file.

*active_hours* = _FROM-UNTIL_
	Such as 08:00-22:00, or 22:00-06:00. Default: the whole day.

*tz* = _ZONE_
	The time zone of those hours. Default: the machine's.

*deliver* = _ADDRESS_
	The channel or chat that gets alerts. Default: none, so they are only in the ledger.

*repeat_after* = _TIME_
	The same alert is not given again for this long. Default: 1d.

*model* = _MODEL_
	Default: that of *[agent]*.

*workspace* = _PATH_
	Default: workspaces/tasks in the state folder.

*rights* = _NAME_
	Default: owner.

*yes* = _BOOLEAN_
	Approves the middle tier. Default: false.

# CHANNELS

## [channel NAME]

A chat platform that *llm-agent serve* connects to. The name has small ASCII letters, digits, hyphens and underscores.

*platform*
	*telegram*, *slack*, *feishu*, *dingtalk*, *wecom* or *webhook*. By default it is the channel's name.

*secret_file*
	The file with the bot's token (Telegram, Slack), its secret (Feishu, DingTalk, WeCom), or the webhook's key in
	base64. Required.

*app_token_file*
	The file with Slack's app-level token. Required for Slack.

*id*
	Feishu's App ID, DingTalk's Client ID or WeCom's Bot ID. Required for these.

*url*
	Where the platform's API is; by default its public address. For a webhook, where replies go, which is required.

*listen*
	_HOST_:_PORT_ on which a webhook takes messages. By default it only sends.

*proxy*
	A proxy's URL or *none*, as in *[web]*. By default it is as the environment says.

*model*
	The model of its chats. By default it is the one in [agent].

*allow_local_only*
	Whether local-only text may reach its chats. The default is no.

```
[channel work]
platform = slack
secret_file = slack-bot.token
app_token_file = slack-app.token
```

## [chat ADDRESS]

One chat: _CHANNEL_ for the owner's direct chat, _CHANNEL_:_PERSON_, or _CHANNEL_:group:_ID_.

*rights*
	The name of its rights. The default is *owner* for the owner's direct chat, and *guest* for any other.

*model*
	Its model, unless the owner chose one with /model. By default it is the channel's.

*workspace*
	The folder that it works in. By default it has one of its own in the state folder.

*instructions*
	Added to its fixed prompt. There are none by default.

*workflow_approvers*
	The ids of the paired people who may answer the workflows' questions that are sent here. By default only the owner may.

```
[chat work:group:C024BE91L]
instructions = Answer in one paragraph.
workflow_approvers = U012AB3CD
```

## [channels]

*max_turns*
	How many chats are answered at once; the owner's direct chat does not wait for them. The default is 4.

*max_waiting*
	How many messages may wait in one chat. Past it, the chat is told that new ones are ignored. The default is 50.

*max_file_size*
	The largest file that is taken. The default is 20M.

*approval_timeout*
	How long a tool call waits for the owner's answer. The default is 10m.

*pairing_timeout*
	How long a pairing code lasts. The default is 1h.

*outbox_timeout*
	How long a running service tries to send a text. The default is 1d.

*keepalive*
	The time between two pings, and the length of Telegram's long poll. The default is 30s.

```
[channels]
approval_timeout = 30m
```

# SEE ALSO

*llm-agent*(1)

The guide: _PREFIX_/share/doc/llmd/docs/
