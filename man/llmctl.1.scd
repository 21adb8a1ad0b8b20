llmctl(1) "llmd"

# NAME

llmctl - run and manage language models

# SYNOPSIS

*llmctl* _COMMAND_ [_ARGUMENTS_] [_OPTIONS_]

*llmctl --version*

# DESCRIPTION

llmctl is the command line of the llmd service. Where the system has no such
service, it starts a private one for the user, which exits when it is idle.

Options may stand before or after the arguments. A value follows its option
after a space or "=". Every word after *--* is an argument. Every command takes
*--help* (*-h*).

Results go to stdout. Progress, reasoning and errors go to stderr. On a
terminal, control characters in a model's text or in a name are shown as
symbols, so they cannot act. A pipe or a file gets the answer unchanged.

In bash and zsh, Tab completes commands, options, values and files. While a
daemon runs, it also completes models, routes, keys, running requests and the
providers that list a model; it never starts a private one.

_MODEL_ is a model's name or an alias. A caller's default model is that of the
alias "default", if they may use it and it can do the task, and otherwise the
oldest local one of which that is true. Even without such an alias, "default"
stands for that model, except to *rm* and where the name is kept or matched, as
in grants, keys, devices and *audit*.

A _TIME_ is a local 2027-03-14 or "2027-03-14 13:15", a whole ISO 8601 time,
"today", "now", or so long ago as 90s, 30m, 12h, 7d or 4w. *usage* and *trace*
go by whole days, in llmd's *time_zone* and in UTC. To them a date or "today"
is that day there, and any other time is the day that it falls in there.

Commands that change the service, such as pull, rm, unload, grant and key, are
for admins: root, the group llm-admin, and the owner of a private or LLMD_HOME
daemon.

# COMMANDS

## run [MODEL [PROMPT...]]

Prints the model's answer as it is written, and ends it with a newline. The
words of _PROMPT_ are joined with spaces. Without _PROMPT_, on a terminal, it
starts a chat; see *CHAT*.

If stdin is not a terminal it is read to its end, and comes before _PROMPT_ with
a blank line between them. In a loop that reads stdin itself, add *</dev/null*.
The input is UTF-8, or UTF-16 with a byte order mark, of at most 64 MB. A byte
order mark is dropped, and CRLF becomes LF.

A _MODEL_ that is missing is pulled first, if the caller may. It can be anything
that *pull* takes. A local path is imported again only after it has changed, and
never over another model of the same name.

*-s*, *--system* _TEXT_
	Instructions for the model.

*-t*, *--temperature* _NUMBER_
	Randomness. 0 always takes the likeliest token.

*-n*, *--max-tokens* _N_
	End the answer after _N_ tokens. If the context ends it sooner, a line on
	stderr says so.

*--seed* _N_
	Make the random choices repeatable.

*--stop* _TEXT_
	End the answer just before _TEXT_. May be repeated.

*--top-k* _N_, *--top-p* _NUMBER_, *--min-p* _NUMBER_
	Choose only among the _N_ likeliest tokens; among those whose probabilities
	add up to _NUMBER_; or among those with at least that share of the
	likeliest one's probability.

*--repeat-penalty* _NUMBER_, *--presence-penalty* _NUMBER_, *--frequency-penalty* _NUMBER_
	Discourage repetition. The first has no effect at 1, and the others at 0.

*--format* json|_SCHEMA_
	Force the answer to be JSON, or to match a JSON Schema. _SCHEMA_ is a file,
	or the schema itself if it starts with "{".

*--think*, *--no-think*
	Turn reasoning on or off, in a model that has it.

*--class* interactive|normal|background
	How urgent the request is. A chat is interactive, and the rest is normal.

*--project* _TAG_
	Book the usage under this tag, in place of the one in *LLMD_PROJECT*.

*--client-id* _ID_
	Give the request an id of your own, by which *audit --id* finds it.

*--local-only*
	Fail rather than send the prompt to a model that leaves this machine. A route
	skips such backends.

*--no-cache*
	Take no answer from a route's response cache, and leave none in it.

*--raw*
	Continue the prompt without the chat template. Control markers in it are
	control tokens, and piped input is joined to _PROMPT_ directly.

*--json*
	Print one object when the answer is complete. It has _model_, _text_,
	_reason_ and _usage_, and where they apply _reasoning_, _logprobs_, _stop_,
	_route_ and _cache_.

*--logprobs* _N_
	With *--json*: add each token's log-probability, and those of the _N_
	likeliest tokens in its place.

*-v*, *--verbose*
	Report tokens and speed on stderr, and for a route, where the answer came from.

```
llmctl run HuggingFaceTB/SmolLM2-135M-Instruct "Why is the sky blue?"
git diff | llmctl run default "Write a commit message." -t 0 -n 100
```

## pull SOURCE

Installs a model, and shows its progress. An interrupted download resumes at the
next pull. A model of the same name is replaced. _SOURCE_ is one of:

- A repository on the Hugging Face Hub: _OWNER/REPO_[@_REVISION_][:_TYPE_]. It
  holds GGUF files, or a safetensors checkpoint, which is converted. The model
  answers to this name.
- A GGUF file, or a folder with one GGUF model or a checkpoint. llmctl opens the
  files, so the daemon needs no right to read them. The model answers to the
  file's stem, or to the folder's name.
- ollama:_NAME_, a model in a local Ollama store.

*--name* _NAME_
	Install it under this name.

*--quantize* _TYPE_
	Store the weights as _TYPE_, such as Q4_K_M or F16. A checkpoint becomes
	Q8_0 by default, or F16 for a reranker.

*--in-place*
	Register a GGUF file, or all those in a tree, without copying. The daemon
	must be able to read them.

*--json*
	Print an array of the models that were installed.

```
llmctl pull HuggingFaceTB/SmolLM2-360M-Instruct --quantize Q4_0 --name small
llmctl pull --in-place /srv/gguf
```

## list

Lists the models that the caller may use. A star marks the default one.

*--json*
	Print an array of models. Each has _default_, true or false.

```
llmctl list --json | jq -r '.[].name'
```

## show [MODEL]

Describes a model: its size, context, capabilities and source.

*--template*
	Print only its chat template.

*--metadata*
	Print only the values in its file's header.

*--json*
	Print all of these as one object.

```
llmctl show small --template
```

## rm NAME...

Removes each model with its aliases; or, if _NAME_ is an alias, only that. Files
that were registered in place stay. It stops at the first failure.

```
llmctl rm small
```

## alias [NAME MODEL]

Gives _MODEL_ another name. The alias "default" chooses the default model.
Without arguments, it lists the aliases.

*--json*
	List them as an array of objects with _alias_ and _model_.

```
llmctl alias default small
```

## bind [DEVICE MODEL]

Makes a slot of the kernel module offer _MODEL_, or an alias or a route; see
*llm*(4). _DEVICE_ is _/dev/llm0_ to _/dev/llm7_, or its number. The binding
outlasts a restart. Without arguments, it lists the bindings.

*--json*
	List them as an array of objects with _slot_, _model_ and _served_.

```
llmctl bind /dev/llm0 small
```

## unbind DEVICE

Takes the model from a slot. Those who have it open can ask no more.

```
llmctl unbind /dev/llm0
```

## load [MODEL]

Returns once the model is ready to answer. Models also load on demand.

```
llmctl load small
```

## tune [MODEL]

Times one long and three short requests under different threads, kernels, BLAS,
flash attention and batch sizes, and keeps each change that gains 3% or more. The
defaults are timed first and last, and their better time counts. The result
applies to those weights on this kind of processor. A setting in *llmd.conf*(5)
is neither tried nor overridden. The model is unloaded before and after. The
machine should be quiet meanwhile: a trial's engine is not counted against
*memory*, and no other model is unloaded for it.

*--forget*
	Go back to the defaults.

*--json*
	Print the settings, and the time with and without them.

```
llmctl tune small
```

## unload MODEL...

Frees each model's memory, after its running requests have ended. A request
whose answer has not been read for 2 seconds is ended with an error.

```
llmctl unload small
```

## ps

Lists the loaded models, with their memory, their running requests, and when an
idle one will be unloaded.

*--json*
	Print an array. For admins, it also has each engine's token counts.

```
llmctl ps
```

## top

Shows what llmd is doing, live. Admins see everybody's requests, and others their
own. The three tables are:

- The models that are loaded or asked for: the device that each runs on, its
  memory, the requests that it is answering, and those that wait for their first
  token, by class (interactive, normal, background). Bound device files follow.
- Each user and process, with tokens a second, read and written, over the last
  five seconds.
- The requests, oldest first. One is _preparing_ while it is checked and its model
  loads, _waiting_ in the queue or while its prompt is read, _writing_, or _paused_
  while its caller does not read. Until it ends, each piece of its answer counts
  as one token.

Up, Down, Page Up and Page Down choose a request, *c* cancels it after asking, and
*q* quits. A window of under 11 rows shows only the requests.

*--interval* _SECONDS_
	Look this often. Default: 1.

*--once*
	Print the tables once. So it does when it has no terminal.

*--json*
	Print one object, once.

```
llmctl top
```

## cancel REQUEST...

Ends running requests: your own, or for an admin anybody's. Give an id, or its
first eight digits, as *top* shows them. The caller gets an error that says who
cancelled, and pays for what was used. The audit log has that name too.

The caller waits at most 2 s. If the engine is busy or hangs, the request stays
in *top* and holds its part of the quotas until the engine reports what it has
done, or is ended after *engine_timeout*. It is charged and recorded then.

```
llmctl cancel 5f3a9c1e
```

## seal [MODEL]

For admins. Encrypts a stored model's files, and removes the plain ones and the
model's disk cache. It needs room for a second copy meanwhile, and returns once
the model's running requests have ended. A model that is used in place cannot be
sealed. One that is pulled again stays sealed.

llmd remembers where the key is, and reads it there at every load. A key is 64
hexadecimal digits, or 32 random bytes. Without it the model is lost. If the key
has moved, seal the model again with its new place; that also checks the files.

*--new-key* _FILE_
	Write a new key to _FILE_, which must not exist. Only you can read it. With
	_MODEL_, seal that with it, which works if llmd runs as you.

*--key-file* _FILE_
	The key is in this file, which llmd's own user must be able to read.

*--credential* _NAME_
	The key is this systemd credential of llmd's service.

*--json*
	Print the model, as *list* does.

```
llmctl seal --new-key /media/token/llmd.key
chown llmd /media/token/llmd.key
llmctl seal small --key-file /media/token/llmd.key
```

## unseal MODEL

For admins. Stores a sealed model in the clear again.

*--key-file* _FILE_
	The key is now in this file.

*--credential* _NAME_
	The key is now this systemd credential.

*--json*
	Print the model, as *list* does.

```
llmctl unseal small
```

## embed MODEL [TEXT...]

Prints a line for each text: its vector, as a JSON array. Without _TEXT_, each
line of stdin that is not blank is a text. A missing model is pulled, as by run.

*--local-only*
	As for run.

*--json*
	Print one array of all the vectors.

```
llmctl embed sentence-transformers/all-MiniLM-L6-v2 "A cat sleeps."
```

## rerank MODEL QUERY [TEXT...]

Prints the texts with their scores, the best answer to _QUERY_ first. The texts
and the model are found as by embed.

*--local-only*
	As for run.

*--json*
	Print an array of objects with _index_, _score_ and _text_.

```
llmctl rerank ranker "How do I reset my password?" < titles.txt
```

## redact

Copies stdin to stdout, with placeholders in place of the private data in it:
card numbers, e-mail addresses, keys, and whatever else *llmd.conf*(5) has
under [redact] and [detector]. All other bytes stay as they are. Any user may run it,
on input of any size. Output comes in blocks of about 500 kB.

*--json*
	Print an array of objects with _type_, _start_, _end_ and _placeholder_ in
	place of the text. The offsets count bytes.

```
llmctl redact < server.log > shared.log
```

## grant [user|group|key NAME MODEL]

Lets a user, a group or an API key use _MODEL_, which may hold the wildcards \*
and ?, or be label:_LABEL_ for the local models with that label. An alias stands
for the model that it names now; the grant does not follow it. Members of the
group llm need no grant for local models. Without arguments, it lists the
grants: all of them for an admin, and otherwise the caller's own.

*--json*
	List them as an array of objects with _kind_, _name_ and _model_.

```
llmctl grant user www-data 'HuggingFaceTB/*'
```

## revoke user|group|key NAME MODEL

Takes back the grant that was made with the same words.

```
llmctl revoke user www-data 'HuggingFaceTB/*'
```

## policy explain [MODEL]|list

*explain* says whether the caller may use _MODEL_, or their default model, and
what decides that. It shows what llmd knows about the caller, the rules of
*llmd.conf*(5) that match, and the terms that they set. It succeeds for a
refusal too. Admins also see why each other rule does not match. *list* shows an
admin the rules that are in force.

Only admins may give the options that describe another caller. What those leave
out is the admin's own user, and a program that no rule names, outside any
sandbox.

*--user* _USER_
	This user, with the groups that the user database lists.

*--group* _GROUP_
	A member of this group. May be repeated.

*--key* _NAME_, *--end-user* _USER_
	This key, and for a delegate key one of its end users.

*--tcp*
	A caller on loopback TCP, whose program is not known.

*--executable* _PATH_, *--unit* _UNIT_, *--user-unit* _UNIT_, *--cgroup* _PATH_, *--security-label* _LABEL_, *--sandboxed*
	A program with these attributes.

*--time* _TIME_
	At 14:30, 'Sat 14:30' or '2027-03-14 14:30' on llmd's clock. A date may end in
	Z or an offset.

*--json*
	Print an object with _model_, _labels_, _allowed_, _decided_by_, _subject_,
	_time_, _rules_, and _terms_ or _refusal_. For *list*, an array of objects with
	_name_, _origin_ and _settings_.

```
llmctl policy explain --user ada --sandboxed --time 'Sat 23:00' lab/large
```

## reload

Makes llmd read its configuration again, and returns once that is in force, also
for connections that are open. It fails on a mistake, names the file and line,
and changes nothing. It warns of settings that need a restart, of loaded models
whose settings have changed, of sections that name a user, group, key, model or
label that does not exist, and of filters that no rule names.

*--json*
	Print an object with _rules_ (a count) and _warnings_.

```
llmctl reload
```

## key create NAME|list|revoke NAME

Manages the keys by which llmd knows HTTP callers that are not on this machine,
or not in its network namespace. *create* prints the key and nothing else. Only
its hash is stored, so it cannot be shown again. _NAME_ has up to 64 letters,
digits and characters of ".\_-@". A key may use every local model, and whatever
*grant key* adds. It is never an admin.

*revoke* takes effect with the next request, also on an open connection. The
key's grants go with it.

*-m*, *--model* _MODEL_
	Let the new key use only this model, which is written as for *grant*. May be
	repeated.

*--expires* _DURATION_
	Let the new key expire after a number of seconds, minutes, hours, days or
	weeks: 90s, 30m, 12h, 7d, 4w.

*--delegate*
	Let the new key name the end users that it acts for, as a chat front end
	does. Each then has a turn and a prompt cache of their own.

*--metrics*
	Let the new key read /metrics, for Prometheus. It may then use only the models
	that it is given.

*--json*
	Print an object, or for *list* an array of them, with _name_, _created_,
	_expires_, _expired_, _delegate_, _metrics_, _local_models_ and _models_. For
	*create* it also has _key_.

```
OPENAI_API_KEY=$(llmctl key create laptop --expires 90d)
llmctl key revoke laptop
```

## provider add NAME URL|list|rm NAME

A provider is another server or a cloud API, whose models are called
_NAME_/MODEL. Everyone needs a grant that starts with _NAME_/ to use them, admins
too.

*add* works even while the server is down, and grants the caller _NAME_/\*. The
_URL_ may leave out /v1. *list* asks each server for its models, and shows its
grants, its keys that are ready, its running requests and its health: up,
failing, down or unknown. *rm* removes a provider with its keys, grants and
aliases. Only admins may do these.

*--preset* _NAME_
	The kind of server: anthropic, deepseek, openai, openrouter, llama-server,
	llmd, sglang, vllm, or compatible for any other that speaks OpenAI's API.
	Without it, the _URL_ decides. With any but llmd and compatible, the _URL_ may
	be left out.

*--key-file* _FILE_
	Read the server's API key from this file, which may be /dev/stdin. The
	daemon keeps a copy, and never shows it. Repeat it for a pool of keys.

*--credential* _NAME_
	Take a key from a systemd credential of llmd's service, and do not store it.
	May be repeated.

*--ca-file* _FILE_
	For an https _URL_: trust only the certificates in this PEM file, which are
	those of a private CA, or the server's own. The daemon keeps a copy.

*--local*
	What this provider is sent stays on this machine. An address on loopback does
	not imply that, since it may be a tunnel.

*-m*, *--model* _NAME_
	List this model, by the server's name for it, even if the server does not.
	May be repeated. Models that are not listed can be used all the same.

*--replace*
	Replace all that was said of a provider of this name. Its grants and aliases
	stay.

*--json*
	Print an object, or for list an array of them, with _name_, _url_, _preset_,
	_local_, _health_, _stopped_callers_, _requests_, _has_key_, _keys_, _models_,
	_grants_ and perhaps _retry_after_, _credential_ and _problem_.

```
llmctl provider add lab https://gpu.example.org --key-file lab.key
llmctl provider add claude --preset anthropic --credential a --credential b
llmctl grant group staff 'lab/*'
```

## route [list|clear [NAME]]

*list*, the default, shows the routes of *llmd.conf*(5) that the caller may use,
or the one named. A backend is ready, unloaded, missing, or down, which means that
it is tried last. Admins see all routes, with the requests that each backend has
now, its answers and failures since llmd started, and the use of each cache.

*clear* is for admins. It empties the response cache of one route, or of all.

*--json*
	Print an array of objects with _name_, _choose_, _hidden_, _backends_ and
	perhaps _cache_; or for clear, an object with the number of _answers_.

```
llmctl route
llmctl route clear faq
```

## trace FILE

For admins. Names each user and day (in UTC) whose watermark the text has, with
a p-value and roughly the lines that carry it, or says that there is no
evidence; neither is a failure. Somebody is named at a p-value of 1e-6 or less,
which allows for all who were tested. See *watermark* in *llmd.conf*(5).

_FILE_ is read as the input of *run* is, and "-" is stdin. It may hold 1,000,000
bytes. Each model that has marked answers is loaded, for its tokenizer.

*-m*, *--model* _MODEL_
	Load only this model, and test everybody with its tokenizer.

*--since* _TIME_
	Test only this day and later ones.

*--until* _TIME_
	Test only this day and earlier ones.

*--json*
	Print an object with _matches_, the lowest _p_value_, the _threshold_, the
	number of _candidates_, and the models that were _skipped_.

```
llmctl trace essay.txt --since 2027-03-01
```

## usage

Shows the requests, tokens and cost of this month, and what each quota has left.
Admins see everybody's, and others their own. PROMPT includes CACHED. HELD is
reserved by running requests. In a sandbox, only an admin may ask by program or
project.

*--by* _LIST_
	Give a row for each combination of these: user, program, project, model, day,
	month. Default: user,model.

*--since* _TIME_, *--until* _TIME_
	The first and the last day. Defaults: the first of the last day's month, and
	today.

*--user* _NAME_
	Only this user. A key is key:_NAME_, which includes its end users, and one of
	those is key:_NAME_/_USER_.

*--project* _TAG_
	Only the usage that was booked under this tag.

*--csv*
	Print only the usage, as CSV with a header. Where a spreadsheet could take a
	name for a formula, an apostrophe is put before it.

*--json*
	Print an object with _since_, _until_, _usage_ and _allowances_.

```
llmctl usage
llmctl usage --by project,day --since 2027-01-01 --csv > usage.csv
```

## audit [list|verify [FOLDER]|ACTION]

The audit log has a record of every request, refusal and admin's action. Users
can read their own records and get the key; all else is for admins. While llmd
is stopped, *list*, *verify*, *key* and *checkpoint* read its files instead.

*list* [_FOLDER_]
	Prints records, oldest first. This is the default. _FOLDER_ is a copy of the
	log's folder, or of a whole home.

*follow*
	Prints the newest 10, and then each new one.

*verify* [_FOLDER_]
	Checks every hash and seal, and says what is not sealed yet. It fails, and
	names the record, if one was edited, removed, repeated or moved.

*key*
	Prints the log's public key. Keep it on another machine.

*checkpoint*
	Seals the log, and prints the key with the number and hash of that seal.

*rotate*
	Seals the current file, and starts another.

*prune* *--until* _TIME_
	Removes all but the seals from the closed files that end by then. A time in
	minutes, such as 6m, is refused, since it could be meant as months.

*digest* [_TEXT_]
	Prints the digest that stands for this text in the log. A text on stdin is
	read as *run* reads it.

As a _TIME_, a day means its start, except that *list* with *--until* includes
the whole day.

*-u*, *--user* _USER_
	List only the records of this user, uid, key:_NAME_ or end user.

*-m*, *--model* _MODEL_
	List only those for this model, which may hold the wildcards \* and ?.

*--kind* _KIND_
	List only those of this kind: start, end, refusal, omitted, admin,
	admin_end, open, recovery, outage, damage, prune or seal. May be repeated.

*--id* _ID_
	List only those of this request or action. The id of an HTTP reply will do,
	and so will the caller's own, a trace's, a provider's, or that at the node
	where the request began. Write a caller's id as client:_ID_ if it ends in 24
	hexadecimal digits, as llmd's do.

*--digest* _DIGEST_
	List only those with this digest.

*--since* _TIME_, *--until* _TIME_
	List only those of this span. With *--since*, *verify* fails if a record of
	that time or later has been pruned.

*-n*, *--last* _N_
	List only the newest _N_ of them.

*-f*, *--follow*
	The same as *follow*.

*--key* _FILE_
	Let *verify* fail unless the log descends from what *key* printed.

*--checkpoint* _FILE_
	The same for what *checkpoint* printed, and also if the log ends before it.
	It may be repeated; the log is then read once for each.

*--json*
	Print an array of whole records, or when following one on each line. For
	*verify*, print an object with _ok_, _records_, _sealed_, _unsealed_,
	_pruned_ and more, and after a failure _fault_.

```
llmctl audit --user ana --since today
llmctl audit --digest "$(llmctl audit digest 'Who is on call?')"
llmctl audit checkpoint > monday.json
llmctl audit verify /mnt/copy/audit --checkpoint monday.json
```

## metrics

Prints what HTTP serves at /metrics, in the text format of Prometheus: queues,
times, tokens, caches, refusals and backends, since llmd started. Only admins may
do this.

*--json*
	Print an array of objects with _name_, _type_, _help_ and _samples_. Each
	sample has _name_, _labels_ and _value_.

```
llmctl metrics | grep refusals
```

## console

Prints a link to the web console: chat, live requests, usage, models, grants,
keys and the audit log. The link works once, within five minutes, in a browser
that runs as you on this machine; under *sudo*(8), as the user who ran that. Its
session has the rights of this command, and no more. In an SSH session, the
command that forwards the port is printed too. See *[console]* in
*llmd.conf*(5).

*--browser-user* _USER_
	Make the link for a browser that runs as this user or uid.

*--anywhere*
	Let the link work for whoever has it, as through a proxy or from another
	machine. Paste it into the browser: others can read a command line.

*--sign-out*
	End all your sessions and unused links.

*--json*
	Print an object with _url_ and _expires_in_, in seconds; or for *--sign-out*,
	with the numbers of _links_ and _sessions_.

```
xdg-open "$(llmctl console)"
llmctl console --sign-out
```

## doctor

Says which daemon answers, who the caller is and what they may do, and which
libllama, CPU code and devices are in use. It warns of scalar CPU code and of a
kernel without Landlock. If no daemon answers, it says where one was expected
and how to start it. It fails if no daemon answers or no engine can run; a
warning is not a failure. In a copy from the tarball, it also says where the
bundled libraries are.

*--json*
	Print one object: the daemon's status, with _models_ (a count),
	_default_model_, _warnings_, perhaps _bundled_libraries_, and after a
	failure _error_.

```
llmctl doctor
```

## help [COMMAND]

Lists the commands, or the options of one.

```
llmctl help run
```

# CHAT

The model sees the whole conversation. The options of run apply to every answer.
Nothing that is typed is written to disk.

[[ Enter
:< Send the message. Pasted lines wait for it.
|  Alt-Enter
:  Start a new line. So does \\ at the end of a line.
|  \"""
:  Start a message of many lines, and end it.
|  Up, Down, Ctrl-R
:  Recall earlier messages.
|  Ctrl-C
:  Stop the answer, or discard what was typed.
|  Ctrl-D
:  Leave.

The other keys are those of *editline*(7), and _~/.editrc_ can change them. An
answer that was stopped stays in the conversation as far as it got. When the
conversation outgrows the model's context, the chat says so and forgets nothing
until it is told to.

*/retry*
	Answer the last message again.

*/undo*
	Forget the last message and its answer.

*/trim*
	Forget the older half of the conversation.

*/clear*
	Forget all of it. The system prompt and the settings stay.

*/system* [_TEXT_]
	Set the system prompt, or remove it.

*/set* [_NAME_ [_VALUE_]]
	Change a setting, or without _VALUE_ reset it, and print the settings. The
	names are those of run's options for sampling, stop, format and class, as in
	"/set temperature 0.2". "think" takes on or off.

*/model* [_MODEL_]
	Go on with another model, or name the present one.

*/help*, */?*
	List these commands.

*/bye*, */exit*, */quit*
	Leave.

To send a message that looks like a command, start it with a space.

# ENVIRONMENT

*LLMD_HOME*
	Use the daemon that runs with this folder as its home. *libllm*(3) says how
	the daemon is found otherwise.

*LLMD_DEVICE*
	Use this slot of *llm*(4) in place of the socket. It offers one model, and
	no other part of the service.

*LLMD_PROJECT*
	The tag under which requests are booked.

*HF_TOKEN*, *HF_ENDPOINT*, *https_proxy*, *no_proxy*
	Passed to the daemon for a pull from the Hub.

*NO_COLOR*
	Do not dim the reasoning.

# EXIT STATUS

0 on success. 1 on failure, with one line on stderr that says why. If the reader
of stdout goes away, llmctl ends silently by SIGPIPE, and the request is
cancelled.

# SEE ALSO

*llm-agent*(1), *libllm*(3), *llm*(4), *llmd.conf*(5), *llmd*(8)

The guide: _PREFIX_/share/doc/llmd/docs/
