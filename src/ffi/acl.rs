//! What users may do.

use super::{Context, OK, OwnedStr, Str};
use redis_module::raw::{self, RedisModuleUser};

struct User(*mut RedisModuleUser);

impl User {
    fn named(name: Str<'_>) -> Option<Self> {
        // SAFETY: the name is live.
        let user = unsafe { api!(RedisModule_GetModuleUserFromUserName)(name.0) };
        (!user.is_null()).then(|| Self(user))
    }
}

impl Drop for User {
    fn drop(&mut self) {
        // SAFETY: the handle is ours, and is not used again.
        unsafe { api!(RedisModule_FreeModuleUser)(self.0) };
    }
}

impl Context {
    /// Of the calling connection. It is empty if the server knows of none.
    pub fn user_name(&self) -> OwnedStr {
        // SAFETY: the context is live. Without automatic memory, the string is ours to free.
        unsafe {
            OwnedStr::adopt(api!(RedisModule_GetClientUserNameById)(self.0, self.client_id()))
        }
    }

    /// Whether the calling connection's user may publish on `channel`. `ACL LOG` shows a refusal.
    ///
    /// The `getchannels-api` flag would have the server check this, but Redis 8.8 then takes a
    /// command's channels for its keys, in ACLs and in cluster routing alike.
    pub fn may_publish(&self, channel: &[u8]) -> bool {
        const PUBLISH: i32 = raw::REDISMODULE_CMD_CHANNEL_PUBLISH.cast_signed();
        const REASON: u32 = raw::RedisModuleACLLogEntryReason_REDISMODULE_ACL_LOG_CHANNEL;
        let channel = OwnedStr::new(channel);
        let Some(user) = User::named(self.user_name().get()) else { return false };
        // SAFETY: the context, the user and the channel are live.
        unsafe {
            let allowed =
                api!(RedisModule_ACLCheckChannelPermissions)(user.0, channel.get().0, PUBLISH)
                    == OK;
            if !allowed {
                api!(RedisModule_ACLAddLogEntry)(self.0, user.0, channel.get().0, REASON);
            }
            allowed
        }
    }
}

/// Whether the user `default` may run one of our commands, with a key and one more argument.
pub fn default_user_may(command: [&[u8]; 3]) -> bool {
    let words = command.map(OwnedStr::new);
    let mut argv = words.each_ref().map(|word| word.get().0);
    User::named(OwnedStr::new(b"default").get()).is_some_and(|user| {
        // SAFETY: the user and the three strings are live.
        unsafe { api!(RedisModule_ACLCheckCommandPermissions)(user.0, argv.as_mut_ptr(), 3) == OK }
    })
}
