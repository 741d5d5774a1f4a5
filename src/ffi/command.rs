//! Commands and their metadata.

use super::guard::{INTERNAL_ERROR, guard};
use super::load::require;
use super::string::arguments;
use super::{Context, Loader, OK, Str};
use redis_module::raw::{self, RedisModuleCommandArg, RedisModuleCtx, RedisModuleString};
use std::ffi::{CStr, CString, c_int};
use std::fmt::Display;
use std::ops::Range;
use std::ptr::{null, null_mut};

const UPDATE_FLAGS: u32 =
    raw::REDISMODULE_CMD_KEY_RW | raw::REDISMODULE_CMD_KEY_ACCESS | raw::REDISMODULE_CMD_KEY_UPDATE;

pub struct Call<'a> {
    pub context: &'a Context,
    /// The command's name comes first. The server has checked the arity.
    pub argv: &'a [Str<'a>],
}

impl<'a> Call<'a> {
    #[inline]
    pub fn key(&self) -> Str<'a> {
        self.argv[1]
    }

    #[inline]
    pub fn after_key(&self) -> impl Iterator<Item = &'a [u8]> + use<'a> {
        self.words_from(2)
    }

    #[inline]
    pub fn words_from(&self, index: usize) -> impl Iterator<Item = &'a [u8]> + use<'a> {
        self.argv[index..].iter().map(|arg| arg.bytes())
    }

    /// For a command of [`Keys::UpdateCounted`], the server also calls it to learn where its keys
    /// are. This answers such a call, and says whether it was one.
    pub fn answer_key_request(&self, positions: Range<usize>) -> bool {
        // SAFETY: the context is live, and the positions are within the arguments.
        unsafe {
            let is_request = api!(RedisModule_IsKeysPositionRequest)(self.context.0) != 0;
            for position in positions.filter(|&it| is_request && it < self.argv.len()) {
                let declare = api!(RedisModule_KeyAtPosWithFlags);
                declare(self.context.0, position as c_int, UPDATE_FLAGS.cast_signed());
            }
            is_request
        }
    }
}

pub trait Command {
    /// Displays as an error reply.
    type Error: Display;

    /// Replies, blocks, or returns the error to reply with.
    fn run(call: &Call<'_>) -> Result<(), Self::Error>;
}

pub struct Runner(raw::RedisModuleCmdFunc);

impl Runner {
    pub const fn of<C: Command>() -> Self {
        Self(Some(run::<C>))
    }

    /// For a command that has subcommands.
    pub const NONE: Self = Self(None);
}

unsafe extern "C" fn run<C: Command>(
    context: *mut RedisModuleCtx,
    argv: *mut *mut RedisModuleString,
    argc: c_int,
) -> c_int {
    // SAFETY: the server passes `argc` strings that live until the command returns.
    let call = Call { context: &Context(context), argv: unsafe { arguments(argv, argc) } };
    let finished = guard(|| C::run(&call).unwrap_or_else(|error| call.context.reply_error(error)));
    if finished.is_none() {
        call.context.reply_error(format_args!("ERR {INTERNAL_ERROR}"));
    }
    OK
}

pub struct CommandSpec {
    pub name: &'static CStr,
    pub runner: Runner,
    pub flags: &'static CStr,
    /// The server's own ACL categories.
    pub categories: &'static str,
    pub keys: Keys,
    /// Counts the name. Negative for "at least".
    pub arity: c_int,
    pub summary: &'static CStr,
    pub complexity: &'static CStr,
    pub since: &'static CStr,
    pub args: &'static [Arg],
    pub subcommands: &'static [CommandSpec],
}

#[derive(Clone, Copy)]
pub enum Keys {
    None,
    /// The first argument.
    ReadOne,
    UpdateOne,
    /// As many as the first argument says, after it.
    UpdateCounted,
    /// Every other argument, from the first.
    UpdatePairs,
}

#[derive(Clone, Copy)]
pub struct Arg {
    pub name: &'static CStr,
    pub kind: ArgKind,
    /// The word that comes before the value.
    pub token: Option<&'static CStr>,
    pub optional: bool,
    pub repeats: bool,
}

#[derive(Clone, Copy)]
pub enum ArgKind {
    Key,
    Text,
    Integer,
    /// The token alone.
    Flag,
    OneOf(&'static [Arg]),
    Block(&'static [Arg]),
}

impl Loader<'_> {
    /// Also makes the ACL category `category` for them, on servers that allow it.
    pub fn add_commands<'a>(
        &self,
        mut commands: impl Iterator<Item = &'a CommandSpec>,
        category: &CStr,
    ) -> Result<(), String> {
        // SAFETY: the context is live, and the server copies the name.
        let added = unsafe {
            optional_api!(RedisModule_AddACLCategory)
                .is_some_and(|add| add(self.context.0, category.as_ptr()) == OK)
        };
        // One unknown category would fail a command's whole list.
        let category =
            if added { format!(" {}", category.to_string_lossy()) } else { String::new() };
        commands.try_for_each(|spec| self.add_command(None, spec, &category))
    }

    fn add_command(
        &self,
        parent: Option<&CStr>,
        spec: &CommandSpec,
        own_category: &str,
    ) -> Result<(), String> {
        let prefix = parent.map(|parent| [parent.to_bytes(), b"|"].concat()).unwrap_or_default();
        let full_name = CString::new([&prefix, spec.name.to_bytes()].concat()).unwrap_or_default();
        let refused =
            |what| format!("the server refused the {what} of {}", full_name.to_string_lossy());
        // To give a user the locks is not to give it their administration.
        let own = if spec.categories.contains("admin") || spec.runner.0.is_none() {
            ""
        } else {
            own_category
        };
        let categories = CString::new(format!("{}{own}", spec.categories)).unwrap_or_default();
        let (context, name, flags) = (self.context.0, spec.name.as_ptr(), spec.flags.as_ptr());
        let (first, last, step) = match spec.keys {
            Keys::None | Keys::UpdateCounted => (0, 0, 0),
            Keys::ReadOne | Keys::UpdateOne => (1, 1, 1),
            Keys::UpdatePairs => (1, -1, 2),
        };
        // SAFETY: the context is live, and the server copies all that it is given.
        unsafe {
            let find = |name: &CStr| api!(RedisModule_GetCommand)(context, name.as_ptr());
            let status = match parent {
                None => api!(RedisModule_CreateCommand)(
                    context,
                    name,
                    spec.runner.0,
                    flags,
                    first,
                    last,
                    step,
                ),
                Some(parent) => api!(RedisModule_CreateSubcommand)(
                    find(parent),
                    name,
                    spec.runner.0,
                    flags,
                    first,
                    last,
                    step,
                ),
            };
            require(status, &refused("name"))?;
            let command = find(&full_name);
            require(
                with_command_info(spec, |info| api!(RedisModule_SetCommandInfo)(command, info)),
                &refused("description"),
            )?;
            let status = optional_api!(RedisModule_SetCommandACLCategories)
                .map_or(OK, |set| set(command, categories.as_ptr()));
            require(status, &refused("ACL categories"))?;
        }
        spec.subcommands
            .iter()
            .try_for_each(|it| self.add_command(Some(spec.name), it, own_category))
    }
}

/// The description points into itself, so it is lent rather than returned.
fn with_command_info(
    spec: &CommandSpec,
    then: impl FnOnce(&raw::RedisModuleCommandInfo) -> c_int,
) -> c_int {
    let version = raw::RedisModuleCommandInfoVersion {
        version: 1,
        sizeof_historyentry: size_of::<raw::RedisModuleCommandHistoryEntry>(),
        sizeof_keyspec: size_of::<raw::RedisModuleCommandKeySpec>(),
        sizeof_arg: size_of::<RedisModuleCommandArg>(),
    };
    // SAFETY: these hold numbers and pointers, for which zero is valid. A zero entry ends the list.
    let mut key_specs: [raw::RedisModuleCommandKeySpec; 2] = unsafe { std::mem::zeroed() };
    key_specs[0].flags = u64::from(match spec.keys {
        Keys::None | Keys::ReadOne => raw::REDISMODULE_CMD_KEY_RO | raw::REDISMODULE_CMD_KEY_ACCESS,
        Keys::UpdateOne | Keys::UpdateCounted | Keys::UpdatePairs => UPDATE_FLAGS,
    });
    key_specs[0].begin_search_type =
        raw::RedisModuleKeySpecBeginSearchType_REDISMODULE_KSPEC_BS_INDEX;
    key_specs[0].bs.index.pos = 1;
    let key_spec = &mut key_specs[0];
    match spec.keys {
        Keys::UpdateCounted => {
            key_spec.find_keys_type =
                raw::RedisModuleKeySpecFindKeysType_REDISMODULE_KSPEC_FK_KEYNUM;
            (key_spec.fk.keynum.firstkey, key_spec.fk.keynum.keystep) = (1, 1);
        }
        Keys::UpdatePairs => {
            key_spec.find_keys_type =
                raw::RedisModuleKeySpecFindKeysType_REDISMODULE_KSPEC_FK_RANGE;
            (key_spec.fk.range.lastkey, key_spec.fk.range.keystep) = (-1, 2);
        }
        Keys::None | Keys::ReadOne | Keys::UpdateOne => {}
    }
    let mut lists = Vec::new();
    then(&raw::RedisModuleCommandInfo {
        version: &raw const version,
        summary: spec.summary.as_ptr(),
        complexity: spec.complexity.as_ptr(),
        since: spec.since.as_ptr(),
        history: null_mut(),
        tips: null(),
        arity: spec.arity,
        key_specs: if matches!(spec.keys, Keys::None) {
            null_mut()
        } else {
            key_specs.as_mut_ptr()
        },
        args: if spec.args.is_empty() { null_mut() } else { raw_args(spec.args, &mut lists) },
    })
}

/// Builds a list that ends in a zero entry, and keeps it alive in `lists`.
fn raw_args(
    args: &[Arg],
    lists: &mut Vec<Vec<RedisModuleCommandArg>>,
) -> *mut RedisModuleCommandArg {
    // SAFETY: it holds numbers and pointers, for which zero is valid.
    let blank: RedisModuleCommandArg = unsafe { std::mem::zeroed() };
    let describe = |arg: &Arg| {
        let (type_, subargs) = match arg.kind {
            ArgKind::Key => (raw::RedisModuleCommandArgType_REDISMODULE_ARG_TYPE_KEY, null_mut()),
            ArgKind::Text => {
                (raw::RedisModuleCommandArgType_REDISMODULE_ARG_TYPE_STRING, null_mut())
            }
            ArgKind::Integer => {
                (raw::RedisModuleCommandArgType_REDISMODULE_ARG_TYPE_INTEGER, null_mut())
            }
            ArgKind::Flag => {
                (raw::RedisModuleCommandArgType_REDISMODULE_ARG_TYPE_PURE_TOKEN, null_mut())
            }
            ArgKind::OneOf(args) => {
                (raw::RedisModuleCommandArgType_REDISMODULE_ARG_TYPE_ONEOF, raw_args(args, lists))
            }
            ArgKind::Block(args) => {
                (raw::RedisModuleCommandArgType_REDISMODULE_ARG_TYPE_BLOCK, raw_args(args, lists))
            }
        };
        RedisModuleCommandArg {
            name: arg.name.as_ptr(),
            type_,
            key_spec_index: if matches!(arg.kind, ArgKind::Key) { 0 } else { -1 },
            token: arg.token.map_or(null(), CStr::as_ptr),
            flags: (u32::from(arg.optional) * raw::REDISMODULE_CMD_ARG_OPTIONAL
                + u32::from(arg.repeats) * raw::REDISMODULE_CMD_ARG_MULTIPLE)
                .cast_signed(),
            subargs,
            ..blank
        }
    };
    let mut list: Vec<_> = args.iter().map(describe).chain([blank]).collect();
    let start = list.as_mut_ptr();
    lists.push(list);
    start
}
