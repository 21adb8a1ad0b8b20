llmd(8) "llmd"

# NAME

llmd - serve language models to the users of a machine

# SYNOPSIS

*llmd* [*--listen* _HOST_:_PORT_] [*--private*] [*--check*]

# DESCRIPTION

llmd owns a machine's language models. It knows each caller from the kernel,
decides what they may use, and shares the hardware between them. It runs in the
foreground, needs no privileges, and logs to stderr. SIGHUP reloads its
configuration.

After SIGTERM it takes no more connections or requests, and exits once the running
requests have been answered, or *stop_timeout* has passed. A second signal, SIGINT
and the closing of its terminal (unless it was started with *nohup*(1)) stop it at
once. A request that is cut off ends with an error. Pulls, sealing and tuning are
not waited for; a download can be resumed.

Under systemd it reports that it is ready, reloading or stopping, and feeds the
watchdog from its event loop. It serves the sockets that systemd passes: its two
Unix sockets, and any on TCP. Those stay open through a restart, so a new
connection waits for the next llmd. A new request on an old connection is refused
as unavailable, and can be sent again.

Each loaded model runs in a confined process of its own, which starts with the
first request and ends when it has been idle. If it dies, its callers get an
error and the next request starts another. After repeated deaths the next start
waits 0.5 s, doubling up to 32 s; a request is refused while more than 5 s of
that remain.

# OPTIONS

In bash and zsh, Tab completes them.

*--listen* _HOST_:_PORT_
	Also serves HTTP on this TCP address, such as 127.0.0.1:11435 or
	\[::1]:11435. Port 0 takes any free one.

*--private*
	Goes into the background once it answers, logs to llmd.log in its state
	folder, and exits when it has been idle. libllm starts llmd in this way
	where the system has no service.

*--check*
	Only reads the configuration, and reports the first mistake. It also warns of
	rules that name a user, group or label that does not exist. It loads the TLS
	certificate and key, and checks that the host to listen on is this machine.
	Run it as llmd's user to learn whether that user can read the files. It
	changes nothing and may run beside llmd, so it tries neither the port nor the
	stored state.

*-h*, *--help*; *--version*
	Print a summary, or the version.

# ACCESS

Any local user may connect. What they may do follows from the user and groups
of the process that connected.

[[ *Who*
:[ *May*
|  root, the group llm-admin, and the owner of a private or LLMD_HOME daemon
:  Administer, and use all local models
|  The group llm
:  Use all local models
|  Anyone else
:  Use the models that *llmctl grant* has given them

Rules in *llmd.conf*(5) can allow more, and can deny a model to anyone. A change
of groups applies from the user's next login. A grant outlives its
model, and applies again if one of that name is pulled.

A session of the web console has the rights of the process that ran *llmctl
console*. If llmd has no TCP port on loopback without TLS, that command makes it
open one, which serves only the console.

# THE SYSTEM'S SERVICE

llmd.service runs llmd as the user llmd, and starts at boot. llmd.socket holds
the two Unix sockets and 127.0.0.1:11435, so a call waits through a restart, and
starts the service if it is stopped. To keep it stopped, stop llmd.socket.
systemd restarts a daemon that has died, or has hung for a minute.
*systemctl reload llmd* is *llmctl reload*, and the log is in
*journalctl -u llmd*.

The service can write only in /var/lib/llmd and /run/llmd. It has no
capabilities, and a /tmp and /var/tmp of its own. Change it with
*systemctl edit llmd*, and then restart it. This gives it a provider's key:

```
[Service]
LoadCredential=cloud:/root/cloud.key
```

This lets rules see the *executable* of other users' programs. It also lets a
subverted llmd read any process's memory.

```
[Service]
CapabilityBoundingSet=CAP_SYS_PTRACE
AmbientCapabilities=CAP_SYS_PTRACE
SystemCallFilter=capset
```

For another TCP address, run *systemctl edit llmd.socket*, and then restart
llmd.socket. The empty line drops the old addresses.

```
[Socket]
ListenStream=
ListenStream=/run/llmd/llmd.sock
ListenStream=/run/llmd/http.sock
ListenStream=0.0.0.0:11435
```

# FILES

[[ *Daemon*
:[ *Configuration*
:[ *Sockets*
:[ *State*
|  LLMD_HOME is set
:  $LLMD_HOME
:  $LLMD_HOME
:  $LLMD_HOME
|  /etc/llmd or /run/llmd exists
:  /etc/llmd
:  /run/llmd
:  /var/lib/llmd
|  Otherwise, a private one
:  ~/.config/llmd
:  ~/.local/share/llmd
:  ~/.local/share/llmd

The last row follows XDG_CONFIG_HOME and XDG_DATA_HOME. The folder of a stopped
daemon can be moved or copied.

llmd.conf, conf.d/
	See *llmd.conf*(5).

llmd.sock, http.sock
	The native protocol, which is varlink, and HTTP.

llmd.db
	Models, aliases, grants, keys and providers, in SQLite. llmd refuses one that
	a newer version wrote. The empty file llmd.db-spare holds 256 kB of space, so
	that things can be removed and revoked on a full disk too.

usage.db
	What each caller has used, and how their quotas stand; also in SQLite.

audit/, audit.head, audit.key
	The audit log, a note of where it ends, and the secret key that seals it. To
	start a new log, move all three away while llmd is stopped.

secret
	The source of llmd's own keys, such as those of watermarks. Without it, no
	earlier text can be traced.

models/, staging/, cache/
	Stored weights, pulls that are under way, and the optional disk cache.

_PREFIX_/lib/systemd/system/llmd.service, llmd.socket
	The system's service. Debian's packages put them in /lib/systemd/system.

_PREFIX_/lib/sysusers.d/llmd.conf
	Makes the user llmd, and the groups llm and llm-admin.

_PREFIX_/lib/llmd/
	The engine with its libraries, and the helper for downloads.

# ENVIRONMENT

*LLMD_HOME*
	See above. Clients need it too.

*LLMD_DEBUG*
	If set, libllama's own log is shown.

*LLMD_ALLOW_NO_LANDLOCK*
	If 1, engines run even on a kernel without Landlock. They can then read
	whatever llmd can.

*HF_TOKEN*, *HF_ENDPOINT*, *https_proxy*, *http_proxy*, *all_proxy*, *no_proxy*
	Used for a pull where neither the caller nor the configuration says otherwise.

# SEE ALSO

*llmctl*(1), *libllm*(3), *llm*(4), *llmd.conf*(5)

The guide: _PREFIX_/share/doc/llmd/docs/
