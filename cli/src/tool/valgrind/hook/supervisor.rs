//! Answers requests from the hook in each process of one pass, and records what those processes started.
//!
//! The hook connects to a socket in the pass's folder, and sends words that each end in NUL.
//!
//! | Request | Means |
//! |---|---|
//! | `exec TEST PATH REAL_PATH ARGV…` | The process is about to exec this program |
//! | `spawn TEST PATH REAL_PATH ARGV…` | The process is about to start this program in a new process |
//! | `running TEST ARGV…` | The process has started natively, and has not reached `main` |
//! | `loaded` | A native process has loaded a library |
//! | `launched NUMBER PROCESS` | Launch `NUMBER` of Valgrind has this process id, or failed if the id is 0 |
//!
//! The reply is `leave`, `watch`, `missing`, or `check NUMBER VARIABLE… "" COMMAND… ""`.

use std::collections::BTreeSet;
use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread;

use rustix::net::{Shutdown, shutdown, sockopt};

use super::routing::{Program, Route, Router, file_name};
use crate::tool::valgrind::launcher::Launcher;

/// The name and size of the file that the hook writes its reports in when it can't reach the socket.
const UNREPORTED: (&str, u64) = ("unreported", 16384);

/// One start of Valgrind. Its index in `Launches::all` is its number, which appears in the names of its logs.
#[derive(Clone)]
pub struct Launch {
    pub program: Program,
    /// `None` if Valgrind could not be spawned. The parent then saw an ordinary spawn failure.
    pub process: Option<u32>,
    /// The test that was running when the harness started this process or its ancestor. Tests are
    /// counted from 0, in the order that they ran.
    pub test: Option<usize>,
}

#[derive(Default)]
pub struct Launches {
    /// The first entry is the pass's main program.
    pub all: Vec<Launch>,
    /// A message for each program or library that ran unchecked, with the reason and a remedy.
    pub unchecked: BTreeSet<String>,
}

pub struct Supervisor {
    state: Arc<State>,
    listener: UnixListener,
    pub folder: PathBuf,
}

struct State {
    router: Arc<Router>,
    launcher: Launcher,
    launches: Mutex<Launches>,
}

impl Supervisor {
    /// `folder` is a short path to the pass's folder, as a socket's path has at most 107 bytes.
    pub fn bind(
        folder: PathBuf,
        router: Arc<Router>,
        launcher: Launcher,
        program: Program,
    ) -> io::Result<Self> {
        File::create(folder.join(UNREPORTED.0))?.set_len(UNREPORTED.1)?;
        let listener = UnixListener::bind(folder.join("socket"))?;
        let all = vec![Launch { program, process: None, test: None }];
        let launches = Mutex::new(Launches { all, ..Launches::default() });
        let state = Arc::new(State { router, launcher, launches });
        Ok(Self { state, listener, folder })
    }

    /// Starts answering requests. `process` is the pass's main process. Earlier requests wait in the backlog.
    pub fn serve(&self, process: u32) -> io::Result<()> {
        self.launches().all[0].process = Some(process);
        let (incoming, shared) = (self.listener.try_clone()?, Arc::clone(&self.state));
        thread::Builder::new().spawn(move || {
            // A process may be suspended in the middle of a request, so each connection gets its own thread.
            for connection in incoming.incoming().map_while(Result::ok) {
                let state = Arc::clone(&shared);
                let _ = thread::Builder::new().spawn(move || state.serve(connection));
            }
            // Refuse further connections. The hook records a refusal, but would hang waiting for a reply.
            let _ = shutdown(&incoming, Shutdown::Both);
        })?;
        Ok(())
    }

    pub fn launches(&self) -> MutexGuard<'_, Launches> {
        self.state.launches()
    }

    pub fn finish(self) -> Launches {
        let _ = shutdown(&self.listener, Shutdown::Both);
        let unreported = fs::read(self.folder.join(UNREPORTED.0)).unwrap_or_default();
        let unchecked = self.state.unchecked_in(&unreported);
        let mut launches = self.launches();
        launches.unchecked.extend(unchecked);
        std::mem::take(&mut launches)
    }
}

impl Drop for Supervisor {
    fn drop(&mut self) {
        // Shutting the socket down ends the listening thread.
        let _ = shutdown(&self.listener, Shutdown::Both);
    }
}

impl State {
    fn launches(&self) -> MutexGuard<'_, Launches> {
        self.launches.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn serve(&self, mut connection: UnixStream) -> io::Result<()> {
        let process = sockopt::socket_peercred(&connection)?.pid.as_raw_pid() as u32;
        let mut request = Vec::new();
        connection.read_to_end(&mut request)?;
        let words = request.strip_suffix(b"\0").unwrap_or_default().split(|&byte| byte == 0);
        let words: Vec<OsString> = words.map(|it| OsStr::from_bytes(it).into()).collect();
        let reply = self.answer(process, &words).ok_or(io::ErrorKind::InvalidData)?;
        let reply: Vec<u8> = reply.iter().flat_map(|it| [it.as_bytes(), b"\0"].concat()).collect();
        connection.write_all(&[&(reply.len() as u32).to_ne_bytes(), &reply[..]].concat())
    }

    fn answer(&self, process: u32, request: &[OsString]) -> Option<Vec<OsString>> {
        let number = |word: &OsString| word.to_str()?.parse::<usize>().ok();
        let own_program = || fs::read_link(format!("/proc/{process}/exe")).ok();
        let (route, test, given) = match (request.first()?.to_str()?, &request[1..]) {
            (verb @ ("exec" | "spawn"), [test, given, resolved, words @ ..]) => {
                let (given, resolved) = (PathBuf::from(given), from_process(process, resolved));
                let route = self.router.route(&given, &resolved, words.get(1..).unwrap_or(&[]));
                match verb {
                    "exec" => (self.follow_named_tool(process, route, &resolved), test, given),
                    _ => (route, test, given),
                }
            }
            ("running", [test, words @ ..]) => {
                let program = own_program()?;
                let route = self.router.route(&program, &program, words.get(1..).unwrap_or(&[]));
                if matches!(route, Route::Watch) {
                    self.look_for_libraries(process, &program);
                }
                (route, test, program)
            }
            ("loaded", []) => {
                self.look_for_libraries(process, &own_program()?);
                return word("watch");
            }
            ("launched", [launch, child]) => {
                let child = Some(number(child)? as u32).filter(|&it| it != 0);
                self.launches().all.get_mut(number(launch)?)?.process = child;
                return word("watch");
            }
            _ => return None,
        };
        match route {
            Route::Watch => word("watch"),
            Route::Missing => word("missing"),
            Route::Leave(reason) => {
                self.launches().unchecked.extend(reason);
                word("leave")
            }
            Route::Check(program) => {
                let (test, mut launches) = (number(test)?.checked_sub(1), self.launches());
                let number = launches.all.len();
                let reply = self.command_for(number, &program, &given);
                launches.all.push(Launch { program, process: Some(process), test });
                Some(reply)
            }
        }
    }

    /// The user may run an outside tool such as `python3`, which may be a shim that execs the real program. So
    /// if the pass's main process is such a tool, the program that it execs is also run under Valgrind.
    fn follow_named_tool(&self, process: u32, route: Route, resolved: &Path) -> Route {
        let is_named_tool = || {
            let launches = self.launches();
            let mut own = launches.all.iter().filter(|it| it.process == Some(process));
            launches.all.first().is_some_and(|it| it.process == Some(process))
                && own.all(|it| !it.program.must_be_checked)
        };
        match route {
            Route::Watch if is_named_tool() => {
                let program = self.router.program(resolved);
                let can_be_checked = program.binary.is_elf && program.binary.takes_hook;
                if can_be_checked { Route::Check(program) } else { Route::Watch }
            }
            other => other,
        }
    }

    fn command_for(&self, number: usize, program: &Program, given: &Path) -> Vec<OsString> {
        let mut reply = vec!["check".into(), number.to_string().into()];
        if program.binary.takes_hook {
            // The hook completes a bare `GRIND_LAUNCH` with the parent's argv[0]. A script keeps Valgrind's.
            reply.push(if program.is_script { "GRIND_LAUNCH=" } else { "GRIND_LAUNCH" }.into());
            let assignment = |(name, value): &(OsString, OsString)| {
                [name, value].map(OsString::as_os_str).join("=".as_ref())
            };
            reply.extend(self.launcher.variables.iter().map(assignment));
        }
        reply.push("".into());
        reply.push(self.launcher.program.clone().into());
        reply.extend(self.launcher.options(number, program.binary));
        // A script can see its path, so keep the given one. Add `./`, or Valgrind would search PATH for it.
        let script = if given.starts_with(".") { given.into() } else { Path::new(".").join(given) };
        reply.extend([
            if program.is_script { script } else { program.path.clone() }.into(),
            "".into(),
        ]);
        reply
    }

    /// Records as unchecked each project library that `process`, which is not under our Valgrind, has mapped.
    fn look_for_libraries(&self, process: u32, program: &Path) {
        let maps = fs::read(format!("/proc/{process}/maps")).unwrap_or_default();
        let code = maps.split(|&byte| byte == b'\n').filter_map(|line| {
            let is_code = line.split(|&byte| byte == b' ').nth(1)?.contains(&b'x');
            let path = &line[line.iter().position(|&byte| byte == b'/')?..];
            is_code.then(|| Path::new(OsStr::from_bytes(path)))
        });
        for library in code.filter(|&it| it != program && self.router.is_project_library(it)) {
            let (name, library) = (file_name(program), file_name(library));
            self.launches().unchecked.insert(match name.ends_with("-linux") {
                true => format!(
                    "{library} ran under a Valgrind that cargo grind did not start, whose findings it \
                     can't read. Start {library} without `valgrind` in front."
                ),
                false => format!(
                    "{name} ran outside Valgrind, and loaded the project's {library}. Have it checked \
                     too, with `--check-program {name}`."
                ),
            });
        }
    }

    /// Makes messages from the `UNREPORTED` file: a `u32` of bytes used, then entries of `P` or `L`, path, NUL.
    fn unchecked_in(&self, unreported: &[u8]) -> Vec<String> {
        const CAUSE: &str = "by a process that cargo grind can't follow, as it has changed its user, its \
            root folder or its namespaces, or has no descriptor to spare. Run it without that change, or \
            leave the test out with `--skip`.";
        let Some((used, entries)) = unreported.split_first_chunk() else { return Vec::new() };
        let reason = |entry: &[u8]| {
            let (kind, path) = entry.split_first()?;
            let path = Path::new(OsStr::from_bytes(path));
            let (verb, matters) = if *kind == b'L' {
                ("loaded", self.router.is_project_library(path))
            } else {
                let Program { binary, must_be_checked, .. } = self.router.program(path);
                ("started", must_be_checked || binary.may_start_programs)
            };
            matters.then(|| format!("{} was {verb} outside Valgrind, {CAUSE}", file_name(path)))
        };
        let is_full = u32::from_ne_bytes(*used) as usize > entries.len();
        let rest = is_full.then(|| format!("many programs were started outside Valgrind, {CAUSE}"));
        entries.split(|&byte| byte == 0).filter_map(reason).chain(rest).collect()
    }
}

fn word(word: &str) -> Option<Vec<OsString>> {
    Some(vec![word.into()])
}

/// Rewrites a `/proc/self` path from `process` as `/proc/PID`, so that it names the same file for us.
fn from_process(process: u32, path: &OsStr) -> PathBuf {
    match Path::new(path).strip_prefix("/proc/self") {
        Ok(rest) => Path::new("/proc").join(process.to_string()).join(rest),
        Err(_) => path.into(),
    }
}
