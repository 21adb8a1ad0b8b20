llmd.conf(5) "llmd"

# NAME

llmd.conf - the settings of llmd

# DESCRIPTION

llmd reads llmd.conf when it starts, and then the files in conf.d/ that end in
.conf, in the order of their names. A later value wins. All files are optional;
*llmd*(8) says where they are. *llmd --check* reports a mistake with its line.

*llmctl reload* and SIGHUP read the files again. After a mistake, all of the old
configuration stays. Running requests finish under the old one, and a loaded
model keeps its settings until it is unloaded. Only a restart changes [cluster],
*listen*, *certificate_file*, *key_file*, *header_size*, and *client_timeout* for
HTTP. That goes for what their files hold too, such as a renewed certificate.

```
[daemon]
memory = 24G

[models]
idle = 30m

[model qwen/*]
context = 16384  # tokens
system = "Answer in French.\\nBe brief."
```

The files are UTF-8, or UTF-16 with a byte order mark. Section and setting names
may be in any letter case. A "#" at the start of a line or after a space begins
a comment. A value in straight double quotes is a JSON string; other quotes
around one are refused. A _size_ may end in K, M, G or T (powers of 1024), and a
_time_ in s, m or min, h, d or w. Without that, they are bytes and seconds. But
for how long something is kept, 90 and 6m are refused, since they could mean days
and months; so is a bare number below 1024 for a size that may be gigabytes.
A _switch_ is yes or no. A _list_ is separated by commas or spaces.
A relative _path_ starts at the configuration's folder, and one with ~/ at the
home folder.

# [daemon]

*memory* = _size_
	What all loaded models may take together. Default: 80% of the machine's
	memory, or of its cgroup's limit.

*idle_exit* = _time_
	A private daemon exits when nobody has been connected for this long.
	Default: 10m.

*stop_timeout* = _time_
	After SIGTERM, running requests get this long to finish; with 0, llmd stops
	at once. Default: 30s.

# [limits]

A request past a limit is refused with a message that names it. "User" also
means a key, or an end user of a delegate key.

*request_size* = _size_
	Default: 32M.

*json_depth* = _number_, *json_values* = _number_
	The nesting and the number of values in a request. Defaults: 128 and
	2000000.

*connections_per_user* = _number_
	Default: 1024.

*requests_per_user* = _number_
	Running and queued together. Default: 512.

*bytes_per_user* = _size_
	The sizes of a user's open requests together. Over HTTP this includes the
	embeddings and log-probabilities that are gathered for their replies, at
	512 bytes for each log-probability. Default: 256M.

*client_timeout* = _time_
	A connection is closed if it sends no whole request, or reads none of its
	answer, for this long. Default: 5m.

*engine_timeout* = _time_
	An engine is ended if it takes this long to load, or to acknowledge a
	cancellation. Default: 15m.

# [http]

*listen* = _HOST_:_PORT_
	Also serve on TCP. *llmd --listen* overrides it. The system's service has
	127.0.0.1:11435 besides; *llmd*(8) shows how to change that. Default: none.

*certificate_file* = _path_, *key_file* = _path_
	PEM files. With them, every TCP address speaks TLS, loopback too.

*loopback_identity* = _switch_
	Know a caller on loopback as the Unix user who owns their socket. Turn it off
	where a local proxy relays other people's requests. Default: yes.

*hosts* = _list_
	The names, besides localhost and IP addresses, that the Host header may have
	without a key; \* and ? are wildcards. They have no port.

*origins* = _list_
	The web origins, such as https://chat.example.org, whose pages may call;
	\* and ? are wildcards. Default: none.

*user_header* = _name_
	The header in which a delegate key names its end user. Default:
	X-OpenWebUI-User-Id.

*keep_alive* = _time_
	A stream that has been silent for this long gets a keep-alive. Default: 15s.

*header_size* = _size_
	The room that each connection has for a request's headers, in which a cookie
	counts twice. Default: 16K.

*guest_connections* = _number_, *guest_timeout* = _time_
	How many connections may be open without a known caller, and for how long. The
	oldest makes room for a new one. Defaults: 1024 and 10s.

# [console]

The web console; see *console* in *llmctl*(1). A change also binds those who are
signed in.

*link_time* = _time_
	How long a link can be used. Default: 5m.

*session_time* = _time_
	How long a session lasts at most. Default: 12h.

*idle_time* = _time_
	A session that has made no call for this long ends. An open page makes one
	every 15 seconds, or every minute in the background. Default: 30m.

*check_interval* = _time_
	How often the user database is asked about a session's user. If their name or
	groups have changed, the session ends. Default: 30s.

*sessions_per_user* = _number_
	How many links and sessions one user may have. A new link takes the place of
	an unused one, or else of the idlest session. 0 turns the console off.
	Default: 16.

# [hub]

The environment of *llmctl pull* overrides these, and they override llmd's own.

*endpoint* = _URL_
	Default: https://huggingface.co.

*token_file* = _path_
	A file that holds the token. It is sent only to *endpoint*.

*proxy* = _URL_, *no_proxy* = _hosts_
	As curl takes them.

*stall_timeout* = _time_
	A download that makes no progress for this long is tried again. Default: 1m.

# [providers]

These hold for every server that *llmctl provider add* has added.

*connect_timeout* = _time_
	How long finding a server and connecting to it may take. Default: 10s.

*stall_timeout* = _time_
	How long a server may send nothing but keep-alives. The time while
	the caller is not reading does not count. Default: 10m.

*answer_size* = _size_
	The most that one event, one unstreamed answer, or all the output of a
	stream may hold. Default: 64M.

*retries* = _number_
	How often a request is sent again after a failure that may pass, if there has
	been no output yet. Trying another key does not count. Default: 2.

*retry_delay* = _time_
	The wait before a retry is random, up to this time, which doubles with each
	retry. It is added to the server's Retry-After. Default: 0.5s.

*max_retry_wait* = _time_
	The longest wait before a retry. If the server asks for more, the caller gets
	its error with its Retry-After. Default: 10s.

*key_cooldown* = _time_
	How long other keys are preferred to one that was refused, where the server
	names no time. Default: 1m.

*breaker_failures* = _number_
	After so many failed requests or checks in a row, requests fail at once: for
	everybody if the server cannot be reached or fails its checks, and otherwise
	for that caller and model. 0 turns this off. Default: 5.

*breaker_time* = _time_
	How long that lasts before one request is let through. A provider that is
	failing is also checked after this time, and then less and less often.
	Default: 5s.

*check_interval* = _time_
	A provider that is in use is asked for its models once it has answered nothing
	for this long. It is in use for ten such times after a request. 0 turns off
	all checks. Default: 30s.

*max_tokens* = _number_
	The limit that a provider with Anthropic's API gets, which needs one, where
	the caller sets none. Default: 32000.

*prompt_cache* = off|5m|1h
	How long Anthropic is asked to cache prompts, directly or through OpenRouter.
	Writing to its cache costs extra, and more so for 1h. Default: 5m.

*reasoning_memory* = _size_
	The memory for reasoning that providers want back in a tool loop, and that
	clients may not send. 0 keeps none. Default: 16M.

*buy_priority* = _switch_
	Ask OpenAI and OpenRouter for their priority tier, which costs extra, for
	requests of the interactive class. Default: no.

# [audit]

The audit log cannot be turned off. See *llmctl audit* in *llmctl*(1).

*sync_interval* = _time_
	A record is synced to disk this long after it was written, so a power loss
	can take that much. Fractions are allowed. With 0, a request waits until its
	start record has been synced. Default: 1s.

*seal_interval* = _time_, *seal_records* = _number_
	An epoch is sealed, and its key erased, this long after its first record, or
	once it has this many. Defaults: 1m and 10000.

*file_size* = _size_
	A file that has reached this size is closed. Default: 64M.

*keep_time* = _time_, *keep_size* = _size_
	Closed files are pruned to their seals once they are this old, and while the
	log is larger than this. Default: 0, which keeps everything.

*queue_size* = _size_
	Requests are refused while this much waits to be written. A record counts as
	2K and its content. Default: 64M.

*refusals_per_hour* = _number_, *anonymous_refusals_per_hour* = _number_
	How many refusals get a record each: for one user or key, and for all unknown
	callers together. All users and keys together get ten times the first. The
	rest are counted. With *audit_content*, each KB of a refused request counts as
	one more. Defaults: 3600 and 360.

*readers_per_user* = _number_
	How many queries and followers one user who is no admin may have at once.
	Default: 16.

*journal* = _switch_, *journal_socket* = _path_
	Also copy each record, without its content, to systemd's journal. Defaults:
	no and /run/systemd/journal/socket.

# [rule NAME]

A rule applies to a request that meets each of its conditions; with none, to
every request. A model that any rule denies is refused, whatever allows it, and
to admins too. Where several rules set the same term, the last one decides.

```
[rule teaching]
group = staff, tutors
weight = 2

[rule sandboxes]
sandboxed = yes
only = label:safe
```

In the lists of conditions and of models, \* and ? are wildcards, and an item
that starts with ! is an exception: "group = staff, !interns". A list that has
only exceptions names everything else.

llmd knows nothing about the program behind a key or a TCP connection, and at
times not all about another. A rule that depends on what llmd cannot tell
applies where it restricts the caller, and not where it favours them.

## Conditions

*user* = _list_, *group* = _list_, *key* = _list_
	Users and groups may be numbers. A key has no user or group, but an end user
	of a delegate key is the user key:_NAME_/_USER_.

*executable* = _path_, ...
	Only commas separate them. Links are followed when the rule is read. llmd
	needs CAP_SYS_PTRACE to see the executable of another user's program. A user
	can forge it.

*unit* = _list_
	The system's service or scope, such as nginx.service; .service is the
	default. All that a user's own systemd starts is in user@_UID_.service.

*user_unit* = _list_
	The unit of a user's own systemd, such as app-flatpak-org.gnome.Maps-\*. A
	user can forge it.

*cgroup* = _list_
	The program is in one of these cgroups, such as /system.slice, or below it.

*security_label* = _list_
	The SELinux context, AppArmor profile or Smack label of the connection.

*sandboxed* = _switch_
	Whether the program's mount, user or pid namespace differs from those of
	process 1 and of llmd. That is so in Flatpak, Snap and containers, and in a
	service that systemd gives mounts of its own.

*time* = _days_ _HH_:_MM_-_HH_:_MM_; ...
	When the request comes, on llmd's local clock, as in "Mon-Fri 08:00-12:00,
	13:00-17:00; Sat". Days or times may be left out. A range that passes
	midnight ends on the next day. A ! before it all means at any other time.

*model* = _models_
	A list of names, which are the models' own and not aliases, and of labels, as
	in "qwen/\*, label:safe".

## Effects

*allow* = _models_
	As a grant does. For a provider's model, the item must start with
	_PROVIDER_/; no label or wildcard stands for that.

*deny* = _models_
	Refuses these.

*only* = _models_
	Refuses all others. It allows nothing by itself.

*max_class* = interactive | normal | background
	A request for a higher class runs in this one. Default: interactive.

*weight* = _number_
	The caller's share of a model's time beside others in the same class, from
	0.01 to 100. Default: 1.

*cache_domain* = _name_
	Callers with the same name here share cached prompts and routes' cached
	answers, and so can find out whether another of them has sent a text.
	Default: each user, key and sandbox has its own.

*filters* = _list_
	The filters that the caller's requests pass, in this order: names of [filter]
	sections, or redact, which is always last. Those of all rules that apply add
	up.

*secret_tools* = _list_
	The tools in whose arguments a redacted secret is put back. Default: none.

*watermark* = _yes_|_no_
	Mark the caller's answers from local models, so that *llmctl trace* can name
	the caller and the day. Short answers and those at temperature 0 carry no
	mark. Default: no.

*audit_content* = _yes_|_no_
	Keep the caller's prompts and answers in the audit log. Default: no.

# [quota NAME]

A request must fit every quota that applies to it. What has been used goes by the
quota's name, and so outlasts a change of its limits. A _count_ may end in k, M
or G (powers of 1000). A limit that is left out is none, and 0 allows nothing.

```
[quota students]
group = students
tokens_per_day = 200k
concurrency = 4
```

*user* = _list_, *group* = _list_, *key* = _list_
	Whom it applies to, as in a rule. Default: everyone, admins too.

*model* = _models_
	The models that it covers, as in a rule. Default: all.

*per* = user | end_user | everyone
	Who has an allowance of their own: each user and each key, with all its end
	users; each of those end users too; or nobody, so that all share one.
	Default: user.

*concurrency* = _count_
	Requests that are running or queued.

*requests_per_minute* = _count_, *requests_per_day* = _count_
	A minute is any 60 seconds. Days and months are those of the calendar.

*tokens_per_minute* = _count_, *tokens_per_day* = _count_, *tokens_per_month* = _count_
	Of prompts, cached or not, and answers together.

*cost_per_day* = _number_, *cost_per_month* = _number_
	Budgets, of up to 9000000 in the currency of the prices. Under one, a
	provider's model that has no price is refused.

# [price MODEL]

What a million tokens cost with the models whose own name matches _MODEL_; \* and
? are wildcards. The last section that matches decides. Any currency will do, if
all prices and budgets are in it.

```
[price cloud/big-*]
input = 3
cached_input = 0.30
output = 15
```

*input* = _number_
	Of a prompt. It must be given.

*cached_input* = _number_, *cache_write* = _number_, *output* = _number_
	Of a prompt's tokens that were found in a cache, of those that a provider
	reports as written to its cache, and of an answer. Each defaults to *input*.

# [usage]

*time_zone* = _name_
	Where days and months begin, as in Europe/Paris, UTC or +08:00. Default: the
	machine's.

*wait* = _time_
	How long a request waits, if running ones hold what its quota has left.
	Default: 10s.

*provider_max_tokens* = _tokens_
	Under a limit on tokens or costs, the longest answer that a provider is asked
	for if the request names none. Default: 8192.

*names_per_user* = _count_
	For one user or key: how many end users get allowances of their own in a
	month, and how many combinations of end user, program, project and model are
	booked apart in a day. The rest count together, as "(other)". Default: 10000.

# [route NAME]

A name that stands for several models. Each request goes to one of those that
fit it, and on to the next if that fails before any output. _NAME_ has up to 64
letters, digits and .\_-: and gives way to a model or alias of the same name.

```
[route chat]
backend = qwen3-8b   max_prompt=8k timeout=20s
backend = cloud/big  cannot=images
private = local
```

A caller gets only the backends that they may use. A grant or *allow* that spells
out the route's name gives its local backends, through the route only; a
provider's model always needs a grant of its own, and a denial always holds.

*backend* = _model_ [_option_=_value_]...
	A model or an alias of one, with the options below. Give 1 to 64 such lines.

*choose* = order | weight | load | price
	Take the first; take turns by weight; take the one with the fewest requests
	for its weight; or take the cheapest. Default: order.

*private* = anywhere | local
	With local, a request that holds what [redact] looks for skips the backends
	that leave the machine. Default: anywhere.

*sticky* = _time_
	A conversation stays on its backend until it has paused for this long; 0
	turns that off. Default: 10m.

*cache* = no | exact | semantic
	Keep answers in memory, and give them again for the same request from the
	same cache domain. With semantic, the last message may be worded
	differently, which now and then gives a wrong answer. Default: no.

*cache_ttl* = _time_
	How long an answer is kept. Default: 1h.

*cache_model* = _model_
	The local embedding model that semantic needs.

*cache_similarity* = _number_
	The least cosine similarity of a semantic hit, from 0.5 to 1. Default: 0.92.

These are a backend's options:

*weight*=_number_
	Its share, with *choose* = weight or load. With 0 it is only a fallback.
	Default: 1.

*min_prompt*=_count_, *max_prompt*=_count_
	It is only for prompts of at least, or at most, this many tokens. They are
	estimated, at four bytes each. A _count_ may end in k.

*can*=_list_, *cannot*=_list_
	Of completion, tools, images, thinking, schema, insert, embedding and rerank.
	A request skips a backend that lacks what it needs, except that one without
	thinking only comes later. Default: what is known of a local model, and for a
	provider's, whatever its preset does not rule out.

*private*=_switch_
	Whether it gets requests with private data. Default: as the route says.

*timeout*=_time_
	Go on to the next backend, if one is ready, when this one has given no output
	for so long. Default: none.

*space*=_name_
	Embeddings come only from the first backend that can make them, and from
	those with the same name here.

# [routes]

What all routes share. When one of the two memories is full, the user or key
that holds the most of it gives way.

*sticky_size* = _size_
	Memory for which conversation is where; a turn takes about 250 bytes.
	Default: 8M.

*cache_size* = _size_
	Memory for the response cache. Default: 64M.

*cache_answer_size* = _size_
	A larger answer is not stored. Default: 1M.

*embedding_timeout* = _time_
	How long a request waits for *cache_model* before it goes on without.
	Default: 2s.

# [filter NAME]

A filter reads requests on their way to a model, and answers on their way back.
It applies to the callers of each rule whose *filters* names it.

```
[filter projects]
type = match
word_files = projects.txt
action = replace

[filter screen]
type = injection

[filter links]
type = external
socket = /run/llmd-links.sock
```

*type* = match | injection | external
	Look for words and patterns; screen for prompt injection, by a heuristic; or
	ask another program. Required.

*input* = _list_
	The texts of a request that it looks at: all, none, or some of system, user,
	assistant, tool_result, reasoning, tool_arguments, tool_definition, format,
	stop, prompt, suffix, input, document, query, image_url and name. Default:
	none for match, all for external, and for injection tool_result, document and
	input.

*output* = _list_
	The same for an answer: all, none, or some of assistant, reasoning and
	tool_arguments. Such an answer has no log-probabilities, and its tool calls
	come whole, at its end. Not for injection. Default: all.

These are for match and injection:

*action* = block | replace | flag
	A flag only tells the audit log. Default: block for match, and flag for
	injection.

*replacement* = _text_
	What replace puts in the place of a match, or of a whole text that looks like
	an injection; at most 256 bytes. Default: [removed], or a notice.

A filter of the type match needs at least one of these:

*words* = _list_, *word_files* = _paths_, *pattern* = _regex_
	As in a [detector] section.

These are for external:

*socket* = _path_
	The Unix socket on which the program serves the varlink interface
	io.llmd.filter. Required.

*timeout* = _time_
	For each call, as in 0.5s. After it, or after any other fault of the program,
	the request fails. Default: 5s.

*chunk_size* = _size_
	Show the program the answer whenever this much is new. Default: only once it
	is whole.

# [redact]

Redaction replaces private data in a request with placeholders, and puts it back
in the answer. A rule's *filters* = redact turns it on for that rule's callers,
whatever is set here.

```
[redact]
local = yes
types = card, iban, api_key, private_key
```

*remote* = _yes_|_no_
	Redact what is sent to a model that is not on this machine. Default: yes.

*local* = _yes_|_no_
	Redact what is sent to the other models. Default: no.

*types* = _list_
	The built-in types to look for, of: api_key, card, email, iban, ip, password,
	phone, private_key, resident_id, ssn. Default: all.

*values* = _number_
	A request with more different private values is refused. Default: 50000.

# [detector NAME]

A further type for redaction to look for. _NAME_, in capitals, starts its
placeholders. It needs at least one of the first three settings.

```
[detector staff_id]
pattern = \\bEMP-\\d{6}\\b

[detector client]
word_files = clients.txt
```

*pattern* = _regex_
	In Perl's syntax, without what needs backtracking. \\K keeps what is before it
	out of the value.

*words* = _list_
	Single words. Letter case does not count, and a word is not found inside a
	longer one, except in scripts without spaces.

*word_files* = _paths_
	Files with a word or phrase on each line, in UTF-8 or UTF-16, of up to 256M
	each. Blank lines, and lines that start with # and a space, are skipped. A
	table with several columns is refused.

*secret* = _yes_|_no_
	Treat its values as keys are treated: they are put back only in calls of a
	rule's *secret_tools*. Default: no.

# [cluster]

Machines that name the same Redis or Valkey share their keys, and what has been
used of quotas of the same name. These settings are read when llmd starts.

```
[cluster]
redis = redis://10.0.0.5
password_file = redis.password
```

*redis* = _URL_
	As redis://[_USER_@]_HOST_[:_PORT_][/_DATABASE_], or unix:/_PATH_. The
	connection is not encrypted. Default: none, and this machine stands alone.

*password_file* = _path_
	A file that holds the password.

*prefix* = _name_
	Starts the name of all that llmd keeps there. Default: llmd.

*when_away* = refuse | local
	What to do while the server cannot be used: refuse requests that are under a
	quota, and keys once the lease has ended; or go on with this machine's own
	counters, and the keys that it knows. Default: refuse.

*timeout* = _time_
	The server is away if it has not answered for this long. Default: 2s.

*lease* = _time_
	For how long the others count this machine in after they last heard of it.
	What its requests have reserved then comes back. Default: 10s.

# [models] and [model NAME]

The section [models] applies to every local model. [model _NAME_] overrides it for the
models whose own name, not an alias, matches _NAME_; \* and ? are wildcards.
What neither sets may come from *llmctl tune*.

*labels* = _list_
	Words by which rules can name these models. Those of all sections that match
	add up, and !_LABEL_ takes one away. In [model _NAME_], this setting alone also
	applies to a provider's models.

*context* = _tokens_
	The most that one request may hold, prompt and answer together. Default: what
	the model was trained for, up to 32768, and up to half of the memory that its
	weights leave.

*pool* = _tokens_
	The size of the KV cache that all requests share; never less than *context*.
	Default: *context*, or 8192 if that is more and memory allows.

*sequences* = _number_
	How many requests run at once; others wait. Default: 64, or 8 for a
	recurrent, hybrid or sliding-window model.

*cache* = _size_
	Memory for the state of finished and preempted requests. Default: twice the
	pool, at least 512M, and at most a quarter of what the weights leave.

*disk_cache* = _size_
	Also keep that state on disk, where it outlasts the engine. It passes through
	*cache*, and holds users' prompts unencrypted. A sealed model has none.
	Default: 0, for none.

*kv_type* = f16 | q8_0 | q4_0
	Smaller types hold a longer context, less exactly, and need
	*flash_attention*. Default: f16.

*threads* = _number_
	Default: the physical cores that llmd may use.

*batch* = _tokens_
	The most that one step computes. Default: 512; for a model that embeds or
	reranks, 256 to 512 by its width, or 2048 on a GPU.

*flash_attention* = _switch_
	Default: yes, where the device can.

*own_kernels* = _switch_
	On a CPU with AVX2, use llmd's code in place of ggml's for attention and for
	Q8_0 and F16 weights. Default: yes.

*blas* = _switch_
	Read prompts through BLAS, where libllama has that back end. Default: yes,
	unless *own_kernels* multiply the model's weights.

*devices* = _list_
	The GPUs to use, as *llmctl doctor* names them (CUDA0, Vulkan1), and RPC0
	onward for *rpc*; or cpu, which also denies the engine all GPU drivers.
	Default: every GPU, but an integrated one only where there is no other.

*split* = _list_
	A number for each device: its share of the layers that are not on the CPU, as
	in 3, 1. Default: by the memory that is free when the model loads.

*gpu_layers* = _number_
	How many layers, counting the output as one, are on the devices; the CPU has
	the rest. A load that fails there is repeated on the CPU alone. Default: as
	many as fit, with their part of *pool*.

*rpc* = _list_
	_HOST_:_PORT_ of ggml's RPC servers, whose devices then count as GPUs. They
	see the weights and can recover the prompts, over plain TCP. Only an engine
	with this setting may use the network. Default: none.

*lora* = _path_[:_scale_], ...
	Up to 16 LoRA adapters in GGUF files, applied to every request, as in
	style.gguf, law.gguf:0.5. Only commas separate them. The scale is 1 unless
	given. Default: none.

*speculate* = _switch_
	Guess tokens from the prompt while that pays. Default: yes.

*idle* = _time_
	The model is unloaded when it has been unused for this long. Default: 10m.

*pin* = _switch_
	Once loaded, the model stays until *llmctl unload*. Default: no.

*system* = _text_
	The system prompt of a conversation that has none.

*template_file* = _path_
	A Jinja chat template, in UTF-8 and of up to 1M, in place of the model's own.
	It is read when the model loads.

*temperature*, *top_k*, *top_p*, *min_p*, *typical_p*, *repeat_penalty*, *repeat_last_n*, *presence_penalty*, *frequency_penalty*
	For requests that leave them out. The defaults are what the model's file
	recommends, and otherwise 0.8, 40, 0.95, 0, 1, 1, 64, 0 and 0.

# SEE ALSO

*llmd*(8), *llmctl*(1)
