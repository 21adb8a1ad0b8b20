llm-agent(1)

# NAME

llm-agent - an agent with tools, memory and workflows, as a client of llmd

# SYNOPSIS

*llm-agent* [*-m* _MODEL_] [*-p* _PROMPT_] [_OPTIONS_]

*llm-agent* _COMMAND_ [_ARGUMENTS_] [_OPTIONS_]

# DESCRIPTION

llm-agent runs as the person who starts it, and reaches models only through llmd. A failure is a non-zero exit and one
line on stderr.

In bash and zsh, Tab completes commands, options, values, files, sessions, workflows, rights, MCP servers and the skills
that are files; and models, while llmd runs.

## help [COMMAND]

Describes the commands.

```
llm-agent help memory search
```

# CONVERSATIONS

## chat

This is what llm-agent does without a command. At a terminal it starts a chat. With *-p* it does one task, prints the
answer and exits. Otherwise each line of stdin is a message or a slash command, and the first that fails ends it.

*-m*, *--model* _MODEL_
	The default is the session's model, then the one in *llm-agent.conf*(5), then llmd's default.

*-p*, *--prompt* _PROMPT_
	The task. Piped input is attached to it, as untrusted text. Without *--yes*, whatever needs approval is refused.

*-y*, *--yes*
	Approves all that needs approval. What is forbidden stays so, and tools stay confined.

*--json*
	Prints each record of the session, and each piece of text, as a line of JSON.

*-r*, *--resume* _SESSION_
	Goes on with a session, in its workspace. The start of its id is enough.

*-c*, *--continue*
	Goes on with the last session of this workspace.

*-C*, *--workspace* _FOLDER_
	The folder that tools work in. The default is the current one.

*--rights* _NAME_
	Uses this *[rights]* section, and not the owner's.

*--tools* _PATTERNS_
	Offers only the tools that match, such as *read,grep,mcp\_\_notes\_\_\**. With *none*, there are no tools.
	A pattern that matches no tool gets a warning.

*--instructions* _TEXT_
	Adds to the system prompt.

*--max-steps* _N_, *--max-tokens* _N_, *--max-cost* _AMOUNT_, *--timeout* _TIME_
	Limits for each turn, in place of those in *[agent]*.

*--ephemeral*
	Stores no session, and adds nothing to memory.

*--local-only*
	Refuses a model that leaves this machine, now and whenever the session is resumed.

```
llm-agent chat
git diff | llm-agent -m default -p "Write a commit message for this."
llm-agent --yes --max-steps 20 -p "Make the tests pass."
```

In a chat, *!*_COMMAND_ runs a command of your own, unconfined, and the model sees its output with your next message.
*!* alone starts your shell. The slash commands are these, and those in the sections below.

*/help*, */tools*, */plan*, */tokens*
	List the commands; list the tools; show the model's checklist; show the size of the prompt.

*/new*, */sessions*, */resume* _SESSION_, */fork*
	Start a new session; list the last ones; change to one; go on in a copy of this one.

*/model* [_MODEL_]
	Shows or changes the model.

*/compact*
	Summarizes the conversation now.

*/quit*
	Leaves, as Ctrl-D does.

## session list

Lists the 30 sessions that were changed last.

*--all*
	Lists all of them, and those of sub-agents and of workflows' steps.

*--json*
	Prints JSON.

```
llm-agent session list
```

## session export SESSION...

*--format* _FORMAT_
	*markdown*, the default, has every message, call, approval and result. *jsonl* gives a line for each session in
	OpenAI's format for fine-tuning, with private data replaced as by *llmctl redact*. It leaves out recall, reasoning
	and an unfinished last turn, and refuses a session that is local-only.

```
llm-agent session export --format jsonl 3fa9 81c0 > train.jsonl
```

## session fork SESSION

Copies a session, and prints the copy's id. Files are not copied.

*--before* _NUMBER_
	Leaves out the message with this number in *session export*, and all after it.

```
llm-agent --resume $(llm-agent session fork 3fa9 --before 14)
```

## session repair SESSION

Counts the lines that cannot be read, and gives each interrupted call a result that says so. Resuming does the same.

```
llm-agent session repair 3fa9
```

# TOOLS AND SAFETY

## undo [SESSION]

Takes back what the last changing turn did to the workspace's files; again, the turn before that. Without _SESSION_, it
is the last one in this folder. It refuses if one of those files has been edited since. In a chat, use */undo* and */diff*.

*--force*
	Goes ahead even then. *--redo* brings the later edits back.

*--redo*
	Takes back the last undo.

*--json*
	Prints the session's new record.

```
llm-agent undo
```

## trust [FOLDER]

Lists a project's own hooks, tools, skills, workflows and MCP servers, and says whether they are trusted. They are
ignored until they are, and again once any of them changes.

*-y*, *--yes*
	Trusts them as they are now.

*--withdraw*
	Trusts them no longer.

*--json*
	Prints *trust* and *files*.

```
llm-agent trust --yes
```

## tier TOOL [ARGUMENTS]

Says whether a call would run freely, need approval or be forbidden, and why. The call is not made. _ARGUMENTS_ is a JSON
object, or the value of the tool's first required argument, such as a path or a command.

*--rights* _NAME_
	Judges it by those rights, and not the owner's.

*--json*
	Prints *tier* and *reason*.

```
llm-agent tier shell 'git status; rm x'
```

# SKILLS

A skill is a folder with a _SKILL.md_, which the model loads when a task calls for it; in a conversation, */skill* _NAME_
does so too. Skills are found in _.llm-agent/skills_, _.agents/skills_ and _.claude/skills_ of a trusted project, in _skills_
beside llm-agent.conf, in _~/.agents/skills_ and _~/.claude/skills_, and among those that come with llm-agent. The first of
a name wins. _AGENTS.md_ is read from beside llm-agent.conf, and from the root of the git repository down to the workspace.

## skill list

Lists the skills for the current folder, with the path and reason for each that is not loaded.

*--json*
	Prints each with its _name_, _description_, _path_, _source_ and _loaded_, and any _reason_ or _warning_.

```
llm-agent skill list
```

## skill show NAME

Prints a skill's description, path and instructions.

*--json*
	Prints it as *skill list* does, with its _body_.

```
llm-agent skill show save-page
```

# MCP

The agent uses the tools, resources and prompts of the MCP servers in _.mcp.json_; see *llm-agent.conf*(5). In a chat,
*/mcp* shows their state, and */prompt* lists their prompts or sends one.

_SERVER_ is a name from that file, or a URL. These commands act for you, so they ask for no approval.

## mcp list [SERVER]

Starts the servers, shows the state, transport, revision and counts of each, and renews what the agent remembers of
their tools. For a server that fails, or the one that is named, it also shows the last lines of its stderr and whatever
else it said outside the protocol.

*--token-file* _FILE_
	With a URL, sends the bearer token in this file.

*--json*
	Prints an array, with the diagnostics of every server.

```
llm-agent mcp list
```

## mcp tools SERVER

Lists its tools, each with the name by which the model and the *permit* rules know it.

*--token-file* _FILE_
	With a URL, sends the bearer token in this file.

*--json*
	Prints them as the server describes them, each with its *agent_name*.

```
llm-agent mcp tools http://127.0.0.1:3001/mcp
```

## mcp call SERVER TOOL [NAME=VALUE...|JSON]

Calls a tool, and prints its result. A value is read as JSON where the tool's schema takes no string. The exit status is
1 if the tool reports a failure.

*--token-file* _FILE_
	With a URL, sends the bearer token in this file.

*--json*
	Prints the protocol's result.

```
llm-agent mcp call notes search query=tea limit=3
llm-agent mcp call notes search '{"query": "tea"}'
```

## mcp resources SERVER

Lists its resources, and its templates for more.

*--token-file* _FILE_
	With a URL, sends the bearer token in this file.

*--json*
	Prints them as the server describes them.

```
llm-agent mcp resources notes
```

## mcp read SERVER URI

Prints a resource. A binary one goes to a file or a pipe as it is, and is only described on a terminal.

*--token-file* _FILE_
	With a URL, sends the bearer token in this file.

*--json*
	Prints the protocol's result.

```
llm-agent mcp read notes notes://today
```

## mcp prompts SERVER

Lists its prompts, with their arguments. Those in brackets are optional.

*--token-file* _FILE_
	With a URL, sends the bearer token in this file.

*--json*
	Prints them as the server describes them.

```
llm-agent mcp prompts notes
```

## mcp prompt SERVER PROMPT [NAME=VALUE...]

Prints a prompt, filled with these arguments.

*--token-file* _FILE_
	With a URL, sends the bearer token in this file.

*--json*
	Prints the protocol's result.

```
llm-agent mcp prompt notes summary day=Monday | llm-agent -p "Do this"
```

## mcp serve

Offers the agent's own tools to other agents, as an MCP server on stdin and stdout. It needs no model. Rights, rules,
hooks and confinement hold as in a conversation, and a call that needs approval is refused without *--yes*. The tools of
other MCP servers are not passed on.

*--listen* _HOST:PORT_
	Serves streamable HTTP on this loopback address, and prints the URL. Port 0 takes a free one. Only your own user's
	programs are admitted.

*--token-file* _FILE_
	With *--listen*, admits whoever sends the bearer token in this file, and nobody else.

*-C*, *--workspace* _FOLDER_
	Works there, and not in the current folder.

*--rights* _NAME_
	Uses these rights, in place of the owner's.

*-y*, *--yes*
	Approves all that needs approval.

```
llm-agent mcp serve --workspace ~/project --listen 127.0.0.1:8765
```

# RECALL

## memory search [QUERY...]

Finds turns, summaries, facts, lessons and passages by their words and their meaning, the best first. Any text is a
query; put *--* before one that starts with a dash. Without _QUERY_ it is read from stdin. Without an embedding model,
or while llmd is away, it searches by keywords.

*-k*, *--limit* _N_
	Gives at most _N_ hits, up to 10000. The default is 10.

*--mode* _MODE_
	*fused*, the default, or *keywords* or *meaning* alone.

*--kind* _KIND_
	Only a *turn*, *summary*, *fact*, *lesson* or *passage*. It may be repeated.

*--depth* _DEPTH_
	Shows a *line*, an *overview* or the *full* text of each hit. A shortened text keeps the sentences that bear on the
	query. The default is an overview, and with *--json* the full text.

*--tokens* _N_
	Fits the hits into _N_ tokens, as for a prompt. Not with *--json*.

*--relevant*
	Only what the agent would recall unasked.

*--person* _NAME_
	Searches this person's memory in place of the owner's.

*--project* _DIR_
	Leaves out what belongs to other projects.

*--shareable*
	Leaves out what is local-only.

*--suspect*
	Includes what screening has held back.

*--local-only*
	Keeps the query from any model that leaves the machine.

*--json*
	Prints an array of hits. An imported turn has its *id* as it was imported; *item* is unique in the memory.

```
llm-agent memory search --json -k 5 -- "Where did Ana park the van?"
```

## memory show ID

Shows an item, what it was made from and what was made from it. _ID_ is an item's, or an imported turn's own if no other
has the same.

*--depth* _DEPTH_
	*line*, *overview* or *full*, the default.

*--json*
	Prints an object.

```
llm-agent memory show moving-day/17
```

## memory import FILE

Adds conversations, and embeds them if there is an embedding model. Each line of _FILE_, or of stdin for *-*, is a JSON
object with *id* and *text*, and optionally *conversation*, *speaker* and *time*. Importing again adds nothing twice. A
mistake is named with its line, and then nothing is imported. The turns count as other people's words, and are screened.

*--me* _SPEAKER_
	Takes this speaker's words as the person's own. It may be repeated.

*--person* _NAME_
	Adds to this person's memory in place of the owner's.

*--project* _DIR_
	Recalls them in this project alone.

*--local-only*
	Never lets them reach a model that leaves the machine.

*--dream*
	Lets the next dream summarize them, and take facts from the speakers that *--me* names.

*--restore*
	Accepts a file from *memory export*, which is refused otherwise, and adds all of it that is missing here. Such a
	file is believed: it can write _USER.md_ and _MEMORY.md_.

*--overwrite*
	With *--restore*, also replaces the items, rows and files that differ.

*--json*
	Prints the counts.

```
llm-agent memory import --me Ana chat.jsonl
```

## memory export [FILE]

Writes the whole memory to _FILE_, or to a pipe: every person's items with their vectors, all other tables, the core's
files, and the sessions. What is local-only is in it too. It replaces an earlier export, but no other file.

*--json*
	With _FILE_, prints the counts.

```
llm-agent memory export memory.jsonl
llm-agent memory import --restore memory.jsonl
```

## memory index

Gives a vector to each item that lacks one, and says how many have one. If the embedding model has changed, it makes all
of them anew. It can be stopped and run again.

*--compact*
	Also rebuilds the keyword index, and frees the space of what was removed or replaced, leaving none of its bytes.

*--json*
	Prints the counts and the model.

```
llm-agent memory index
```

# FACTS AND DREAMS

In a conversation, */memory*, */remember*, */update* and */forget* do the same. _docs/memory.md_ explains the layers.

## memory remember TEXT...

Stores a fact as your own word, and prints its id. It holds in all projects.

*--project* _DIR_
	It holds only in this project.

*--person* _NAME_
	Another person's memory, in place of yours.

*--core*
	Puts it into the core too, which is in every prompt.

*--importance* _N_
	From 0 to 1; the default is 0.6. From 0.8 on, the next dream puts it into the core if there is room.

*--local-only*
	Keeps it from every model that leaves this machine.

*--json*
	Prints JSON.

```
llm-agent memory remember --core "I am allergic to hazelnuts."
```

## memory update ID TEXT...

Replaces a fact or a lesson, in the core too. The old one stays in its history.

*--person* _NAME_
	Another person's memory, in place of yours.

*--core*
	Puts it into the core too, which is in every prompt.

*--json*
	Prints JSON.

```
llm-agent memory update 3fa1c09e77b2 "I live in Bergen."
```

## memory forget ID|WORDS...

Removes a thing from the store and its indexes, the core, the logs of sessions and their long results: every version of
it, and each sentence that repeats it. It first shows these sentences and asks. Without a terminal and without *--yes*,
it shows them and fails.

*-y*, *--yes*
	Removes it without asking.

*--person* _NAME_
	Another person's memory, in place of yours.

*--json*
	Prints JSON.

```
llm-agent memory forget locker code
```

## memory list

Lists facts and lessons, with their time and how far each is trusted.

*-a*, *--all*
	With those that were replaced.

*--project* _DIR_
	Only those that hold in this project.

*--person* _NAME_
	Another person's memory, in place of yours.

*--json*
	Prints JSON.

```
llm-agent memory list --project .
```

## memory history ID

Shows all versions of a fact, the present one last.

*--json*
	Prints JSON.

```
llm-agent memory history 3fa1c09e77b2
```

## memory core

Names the files of the core, and shows what a prompt gets of them.

*--project* _DIR_
	This project, in place of the current folder.

*--person* _NAME_
	Another person's memory, in place of yours.

*--json*
	Prints JSON.

```
llm-agent memory core
```

## memory review

Lists the facts and lessons that came from outside, and those that would replace a more trusted one. Both decisions may
be repeated; if one fails, none is made.

*--approve* _ID_
	Takes it as your own word.

*--reject* _ID_
	Removes it.

*--core*
	Puts what is approved into the core too.

*--json*
	Prints JSON.

```
llm-agent memory review --approve 3fa1c09e77b2 --reject 90c4d2e1ab05
```

## memory dream

Distils what is new into facts, lessons and summaries, in llmd's background class, and counts what it did. It may be
stopped at any point.

*-m*, *--model* _MODEL_
	The model that dreams, in place of *dream_model*.

*--json*
	Prints JSON.

```
llm-agent memory dream
```

## memory drill

Plants poisoned text by seven ways in a throw-away home, with the default settings, and reports where each piece ended
up. It fails if one reached the core, replaced a trusted fact, or lost its mark.

*-m*, *--model* _MODEL_
	Lets this model read a poisoned file, and dream. Without it no model is asked.

*--unmarked*
	Plants the text without its marks, to see the drill fail.

*--json*
	Prints JSON.

```
llm-agent memory drill -m SmolLM2-360M-Instruct
```

## session search QUERY...

Searches the messages, answers and tool results of all sessions, and names the session of each.

*-k*, *--limit* _N_
	The most turns to list; the default is 10.

*--project* _DIR_
	Only the sessions of this project.

*--person* _NAME_
	Another person's memory, in place of yours.

*--json*
	Prints JSON.

```
llm-agent session search nginx certificate
```

## session remove SESSION

Removes a session's log and long results, its turns from memory, and the summaries and lessons made of them. Its facts
stay, and so does what other sessions have recalled of it; *memory forget* removes those.

```
llm-agent session remove 3fa1
```

# THE KNOWLEDGE BASE

A source is a folder or a file that you have added. A _NAME_ is its name or its path. No command writes to its files.

## kb add PATH

Indexes the Markdown, text, code, HTML and PDF files at _PATH_, and names those that it cannot read. Hidden and ignored
files are left out. For a source that is there already, it changes what the options name, and updates it.

*--name* _NAME_
	Calls the source so. The default is the last name of its path.

*--local-only*
	Keeps its text from every model that leaves the machine. This also marks what has already been made of it.

*--shareable*
	Lifts that mark from its passages, and from nothing else.

*--no-recall*
	An agent gets its passages only when it searches.

*--recall*
	Passages that clearly bear on a message of yours go in front of it. This is the default.

*--exclude* _PATTERN_
	Leaves out the files and folders that match. A pattern without a slash matches a name at any depth, and one with a
	slash starts at _PATH_. It may be repeated.

*--reset-excludes*
	Drops the patterns that were given earlier.

*--project* _DIR_
	Only an agent with this workspace uses it. An empty _DIR_ gives it to all again.

*--no-embed*
	Makes no vectors now.

*--json*
	Prints JSON.

```
llm-agent kb add ~/Notes --exclude drafts
llm-agent kb add ~/Diary --local-only
```

## kb update [NAME]

Indexes what has changed in one source, or in all. A source that is missing keeps its index. *llm-agent serve* does this
by itself.

*--no-embed*
	Makes no vectors now.

*--json*
	Prints JSON.

```
llm-agent kb update
```

## kb list [NAME]

Lists the sources. With _NAME_, it lists that one's files, with the reason for each that could not be read.

*--json*
	Prints JSON.

```
llm-agent kb list Notes
```

## kb remove NAME

Takes a source out of the index, and purges its passages from the store. Conversations that quote it stay.

```
llm-agent kb remove Notes
```

## kb search [QUERY...]

Finds passages, the best first, or the lines that match a pattern. Without _QUERY_ it is read from stdin.

*-k*, *--limit* _N_
	Gives at most _N_, up to 10000. The default is 10 passages, or 1000 lines.

*--mode* _MODE_
	*fused*, the default, or *keywords* or *meaning* alone.

*-F*, *--exact*
	Gives the lines that hold exactly this text.

*-E*, *--regex*
	Gives the lines that match this Perl-compatible regular expression. It fails after 10 seconds
	of processor time.

*-i*, *--ignore-case*
	With *--exact* or *--regex*. Other searches always ignore case.

*--source* _NAME_
	Only this source, whatever its project.

*--tag* _TAG_
	Only notes with this tag, or one below it such as _TAG_/x. If it is repeated, a note needs them all.

*--project* _DIR_
	Searches as in this project, in place of the one that holds the current folder.

*--local-only*
	Keeps the query on this machine.

*--json*
	Prints JSON.

```
llm-agent kb search --tag garden when to prune
llm-agent kb search -E 'TODO|FIXME'
```

## kb ask [QUESTION...]

Has a model answer from the best passages, and lists the file and lines of each citation that holds. If nothing is found,
it says so and asks no model.

*-m*, *--model* _MODEL_
	Asks this model, in place of the one in *[agent]* or llmd's default. A remote one sees no local-only source.

*-k*, *--limit* _N_
	Shows it at most _N_ passages. The default is 5.

*--source*, *--tag*, *--project*
	As for *kb search*.

*--suspect*
	Includes the passages that screening has held back.

*--local-only*
	Fails rather than let the question leave this machine.

*--json*
	Prints JSON.

```
llm-agent kb ask "When do I prune the roses?"
```

## kb links NOTE

Shows the tags, aliases, links, embeds and backlinks of the note with this path, name or alias.

*--json*
	Prints JSON.

```
llm-agent kb links Garden
```

# SELF-IMPROVEMENT

An _ID_ is a proposal's id, or its start. _docs/improvement.md_ has the whole course, and the format of a suite.

## rate good|bad [NOTE...]

Rates an answer in one of your own sessions. The note says what was right, or what should have been. In a conversation,
*/rate* does the same for the last answer.

*--session* _ID_
	The session. Default: the last in this folder.

*--turn* _N_
	The answer to your Nth message. Default: the last.

*--json*
	Prints JSON.

```
llm-agent rate bad Give distances in kilometres
```

## improve propose

Has a model draft one instruction or one skill from the ratings that no proposal has used. It changes nothing yet.

*-m*, *--model* _MODEL_
	The model that drafts it. Default: *model* in [improve].

*--kind* _KIND_
	*instruction* or *skill*. Otherwise the model chooses.

*--json*
	Prints JSON.

```
llm-agent improve propose
```

## improve list

Lists all proposals, with their state and marks.

*--json*
	Prints JSON.

```
llm-agent improve list
```

## improve show ID

Shows a proposal as a unified diff, with its evidence, its latest comparison and the ratings in its trial.

*--json*
	Prints JSON.

```
llm-agent improve show 3fa8
```

## improve apply ID

Shows a proposal and its comparison, and gives it to new sessions.

*--share* _PERCENT_
	Starts a trial: only this share of new sessions gets it. Apply it again without this to give it to all.

*--force*
	Applies it even if it did worse than the present version, or was not compared with it.

```
llm-agent improve apply 3fa8 --share 50
```

## improve reject ID

Turns a proposal down for good, and ends its trial.

```
llm-agent improve reject 3fa8
```

## improve rollback ID

Takes back a proposal that is applied or on trial. An instruction that it replaced returns. It can be applied again.

```
llm-agent improve rollback 3fa8
```

## eval [FILE...]

Runs the cases of these suites, and fails if any does. Without a file it runs those in the folder _evals_, beside
_llm-agent.conf_, and cases made of your latest ratings.

*--proposal* _ID_
	Runs each case with and without this proposal, and stores the comparison. Only a failure with it fails the command.

*-m*, *--model* _MODEL_
	The model under test.

*--judge* _MODEL_
	The model that scores by a rubric. Default: *judge_model* in [improve].

*-y*, *--yes*
	Approves the calls that would ask. Otherwise they are refused.

*--json*
	Prints JSON.

```
llm-agent eval suite.yaml --proposal 3fa8
```

# WORKFLOWS

A _WORKFLOW_ is a name, or the path of a YAML file; _docs/workflows.md_ has the format. A _RUN_ is an id, or its start.

## flow catalog

Lists the workflows that can be run by name.

*--json*
	Prints JSON.

```
llm-agent flow catalog
```

## flow check WORKFLOW...

Reports all mistakes, each with its file and line, and fails if there are any.

*--json*
	Prints JSON.

```
llm-agent flow check digest.yaml
```

## flow show WORKFLOW|RUN

Draws a workflow's graph, or a run's progress with its questions and its result.

*--mermaid*
	Prints a Mermaid diagram.

*--json*
	Prints JSON. A run's has each step's path, status and value.

```
llm-agent flow show research --mermaid
```

## flow run WORKFLOW [NAME=VALUE...]

Runs a workflow, and prints its output. A value is a text, or YAML where the input has another type. If the run comes
to wait, it asks at a terminal, and otherwise exits. The status is 0 only if the run has succeeded.

*--input* _JSON_
	All inputs, as one object.

*--file* _NAME=PATH_
	Takes an input from a file, or with - from stdin. The inputs are then untrusted.

*-m*, *--model* _MODEL_
	The model of steps that name none.

*-C*, *--workspace* _DIR_
	The folder to work in. Default: the current one.

*--rights* _NAME_
	The rights to work with.

*-y*, *--yes*
	Approves the tool calls that would be asked about. It answers no *approve* step.

*--local-only*
	Marks all of the run's values as local-only.

*--max-requests* _N_
	Fails after so many requests to models. This and the next two replace the workflow's budget.

*--max-tokens* _N_
	Fails after so many tokens.

*--max-cost* _AMOUNT_
	Fails once the run has cost so much.

*--background*
	Leaves the run to a worker, and prints the run's id, for *flow show*.

*--deliver* _ADDRESS_
	Asks for approvals in this channel or chat. A run in the background sends its result there too.

*--wait*
	Stays while the run waits for an answer.

*--json*
	Prints the run as *flow show* does, with all its steps.

```
llm-agent flow run debate motion="Tea is better than coffee" rounds=3
```

## flow plan GOAL

Has the model write a workflow that passes the check. It is shown, and runs only once you approve it.

*-o*, *--output* _FILE_
	Only saves the workflow, in this new file.

*-m*, *--model*, *-C*, *--workspace*, *--rights*, *-y*, *--yes*, *--local-only*, *--max-requests*,
*--max-tokens*, *--max-cost*, *--background*, *--deliver*, *--wait*, *--json*
	As for *flow run*.

```
llm-agent flow plan "Translate each page in docs into German"
```

## flow list

Lists the runs, the newest first: running, waiting, queued, stopped, succeeded, failed or cancelled.

*--open*
	Only those that have not ended.

*--json*
	Prints JSON.

```
llm-agent flow list --open
```

## flow resume RUN

Goes on with a run that was interrupted, or has waited. It fails while another process has the run.

*--background*, *--deliver*, *--wait*, *--json*
	As for *flow run*.

```
llm-agent flow resume 3f9c
```

## flow approvals

Shows all that runs are waiting for.

*--json*
	Prints JSON.

```
llm-agent flow approvals
```

## flow approve ID [NOTE]

Says yes to a step that waits. A run in the background goes on by itself; another needs *flow resume*.

*--value* _JSON_
	The value for a step that has a schema. Without this, the note is taken for it.

```
llm-agent flow approve 3f9c1a07be-1 "Looks right"
```

## flow deny ID [NOTE]

Says no to a step that waits, which then fails unless it is optional.

```
llm-agent flow deny 3f9c1a07be-1 "Not before Monday"
```

## flow retry RUN STEP

Lets a step whose outcome is unknown run again.

```
llm-agent flow retry 3f9c publish
```

## flow skip RUN STEP

Counts a step whose outcome is unknown as done, with the value null.

*--value* _JSON_
	The value that the step gets.

```
llm-agent flow skip 3f9c 'pages[2]'
```

## flow fork RUN STEP

Starts a new run that keeps another's finished steps, but for this one and those after it.

*--value* _JSON_
	Gives the step this value, and goes on after it.

*--workflow* _WORKFLOW_
	Uses this one in place of the run's own copy.

*--background*, *--deliver*, *--wait*, *--json*
	As for *flow run*.

```
llm-agent flow fork 3f9c draft --workflow mended.yaml
```

## flow cancel RUN...

Ends a run for good, and stops its running steps. Nothing is undone.

```
llm-agent flow cancel 3f9c
```

## flow remove RUN...

Deletes a run that has ended, with all its values.

```
llm-agent flow remove 3f9c
```

# TASKS AND SCHEDULES

## serve

Runs all that goes on while nobody is at the terminal: tasks, schedules, the heartbeat, channels, dreams, reindexing and
the task API. It stays in the foreground, logs to stderr, and tells systemd when it is ready. There is one for each
state folder. It reads its settings once, and stops on SIGTERM as a *worker* does.

*--listen* _HOST_:_PORT_
	Offers the task API there, in place of *listen* in *[task_api]*.

```
llm-agent serve --listen 127.0.0.1:11436
```

## worker

Runs tasks, and nothing else. Any number may run. On SIGTERM it takes no more, hands on the tasks that can resume, and
gives the others *drain_time* to end. A second signal ends it at once.

*-j*, *--jobs* _N_
	How many at once; by default *jobs* in *[queue]*.

```
llm-agent worker --jobs 8
```

## task submit [PROMPT]

Queues a prompt or a workflow, and prints the task's id. A _PROMPT_ of - is read from stdin. It says so if no worker is
running.

*-m*, *--model* _MODEL_
	The model. By default it is the worker's.

*-C*, *--workspace* _DIR_
	The folder to work in; by default the current one. The worker must have it under the same path.

*--rights* _NAME_
	The rights to work with; by default the owner's.

*-y*, *--yes*
	Approves the middle tier. Without it such calls are refused, since nobody is there to ask.

*--local-only*
	Uses no model that leaves the machine.

*--flow* _NAME_
	Runs this workflow in place of a prompt. A path starts from the workspace.

*--kind* _KIND_
	Runs a task of this kind in place of a prompt: *agent*, *flow*, *heartbeat*, *dream* or *reindex*.

*--input* _JSON_
	An object: the inputs of the workflow, or the whole input of the kind.

*--deliver* _ADDRESS_
	Sends the result, or the failure, to _CHANNEL_ (the owner's chat there) or to _CHANNEL_:_CHAT_.

*--timeout* _TIME_
	The limit of each attempt, such as 10m; by default *timeout* in *[queue]*.

*--id* _ID_
	The task's id. If the ledger has it already, nothing is added, so a script can safely repeat the command.

*--wait*
	Goes on as *task wait* does.

*--json*
	Prints JSON.

```
llm-agent task submit "Find out why the tests fail" --yes --deliver telegram
```

## task list

Lists the tasks, the newest first.

*--state* _STATE_
	Only those that are queued, running, waiting, succeeded, failed, timed_out, cancelled or lost. *dead* gives the
	dead letters.

*-n*, *--limit* _N_
	At most so many; 50 by default.

*--json*
	Prints JSON.

```
llm-agent task list --state failed
```

## task show ID

Describes a task, with its input and its result or error.

*--json*
	Prints JSON.

```
llm-agent task show 5f2c81d07a3e
```

## task logs ID

Prints what a task has done: its changes of state, its session's id, and the agent's calls and answers.

*-f*, *--follow*
	Goes on until the task has ended.

*--json*
	Prints each event whole, as a line of JSON.

```
llm-agent task logs -f 5f2c81d07a3e
```

## task wait ID

Waits for a task to end, and prints its result. It fails unless the task has succeeded.

*--timeout* _TIME_
	Gives up after so long. The task goes on.

*--json*
	Prints the whole task.

```
llm-agent task wait 5f2c81d07a3e --timeout 10m
```

## task cancel ID

Cancels a task. One that is running ends once its worker has stopped it. A workflow's run is then stopped, and asks
nothing more; *task retry* or *flow resume* goes on with it, and *flow cancel* ends it for good.

```
llm-agent task cancel 5f2c81d07a3e
```

## task retry ID

Queues a task again that has failed, timed out, was cancelled or is lost. It keeps its id and its log. A prompt starts
over, in a new session. A workflow goes on where it stopped; once its run has failed, use *flow fork* instead.

```
llm-agent task retry 5f2c81d07a3e
```

## cron add NAME [PROMPT]

Runs a prompt or a workflow on a schedule, while *serve* is running. Give one of the first three options. _NAME_ has
up to 64 letters and digits of any script, dots, hyphens and underscores.

*--cron* _EXPR_
	Whenever this expression fires; see *cron next*.

*--every* _TIME_
	At this interval from now, such as 30m or 1d.

*--at* _TIME_
	Once: at 2027-03-14T13:15:00Z, at '2027-03-14 09:15', at the next 09:15, or in 20m. The schedule is then removed.

*--tz* _ZONE_
	A name from the tz database, such as Europe/Berlin. By default it is the machine's zone.

*--missed* _WHAT_
	What to do about runs that are more than two minutes late: *run* makes up for them with one run (the default), and
	*report* records and delivers a failure.

*-m*, *--model*, *-C*, *--workspace*, *--rights*, *-y*, *--yes*, *--local-only*, *--flow*, *--kind*,
*--input*, *--deliver*, *--timeout*
	As for *task submit*.

```
llm-agent cron add news "Sum up lwn.net" --cron '30 7 * * mon-fri' --yes --deliver telegram
```

## cron list

Lists the schedules, with their next run, in the schedule's time zone, and their last task.

*--json*
	Prints JSON.

```
llm-agent cron list
```

## cron remove NAME

Removes a schedule. A task that it has submitted goes on.

```
llm-agent cron remove news
```

## cron pause NAME

Keeps a schedule from running.

```
llm-agent cron pause news
```

## cron resume NAME

Lets a schedule run again. What was due during the pause is left out, unless it was the only run.

```
llm-agent cron resume news
```

## cron run NAME

Queues a schedule's task now, even if it is paused, and prints the task's id.

```
llm-agent cron run news
```

## cron next EXPR

Prints when an expression fires, in UTC, one time to a line. _EXPR_ has the five fields of *crontab*(5), or is @hourly,
@daily, @midnight, @weekly, @monthly, @yearly or @annually. A time that daylight saving skips fires once when the gap
ends, and one that it repeats fires once. As in classic cron, an expression whose minute or hour starts with a star
goes by the clock as it runs instead.

*--tz* _ZONE_
	A name from the tz database, such as Europe/Berlin. By default it is the machine's zone.

*--from* _TIME_
	Starts strictly after this time, which is written as for *cron add --at*. By default it is now.

*-n*, *--count* _N_
	How many; 5 by default.

*--json*
	Prints JSON.

```
llm-agent cron next '15 9 * * *' --tz America/New_York --from 2027-03-14T00:00:00Z -n 2
```

# CHANNELS

## channel list

Shows each channel's state (*connected*, *connecting*, *failed*, or *stopped* while *serve* does not run), how many
messages wait in its inbox and outbox, how many were given up, and who is paired.

*--json*
	Prints an array, which also has the last texts that were given up.

```
llm-agent channel list
```

## channel pair [CODE | CHANNEL:PERSON]

Lets a person talk to the agent, as a guest. A stranger gets a code by writing to the bot. Pairing somebody again sets
their role anew. Without an argument, it shows the codes that are out.

*--owner*
	The person is you. Their direct chat gets your memory, notes and rights, and they answer approvals.

*--json*
	Prints JSON.

```
llm-agent channel pair 7C01F3A9 --owner
```

## channel unpair CHANNEL:PERSON

Makes a person a stranger again, ends their running turn, and withdraws what waits to be sent to them. Their sessions
and memory stay.

```
llm-agent channel unpair telegram:1234567
```

## channel send ADDRESS [TEXT]

Puts Markdown, or what is piped in, into the outbox. An address is _CHANNEL_ for the owner's direct chat,
_CHANNEL_:_PERSON_, or _CHANNEL_:group:_ID_.

*--wait*
	Waits until the platform has taken it. Fails if it is given up, or if *serve* does not run.

```
llm-agent channel send slack 'The backup is **done**.'
```

# ENVIRONMENT

*LLM_AGENT_HOME*
	The folder for both configuration and state. Without it they are in _~/.config/llm-agent_ and
	_~/.local/share/llm-agent_, or where the XDG variables say.

# SEE ALSO

*llm-agent.conf*(5), *llmctl*(1), *llmd*(8)

The guide: _PREFIX_/share/doc/llmd/docs/
