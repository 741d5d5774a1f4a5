//! Channel permissions.
//!
//! The `getchannels-api` flag would have the server check them, but Redis 8.8 then takes a
//! command's channels for its keys, in ACLs and in cluster routing alike.

use super::{Context, OK, OwnedStr};
use redis_module::raw;

impl Context {
    /// Whether the calling connection's user may publish on `channel`. `ACL LOG` shows a refusal.
    pub fn may_publish(&self, channel: &[u8]) -> bool {
        const PUBLISH: i32 = raw::REDISMODULE_CMD_CHANNEL_PUBLISH.cast_signed();
        const REASON: u32 = raw::RedisModuleACLLogEntryReason_REDISMODULE_ACL_LOG_CHANNEL;
        let channel = OwnedStr::new(channel);
        // SAFETY: the context is live. The name and the user are checked for null, and freed once.
        unsafe {
            let name = api!(RedisModule_GetClientUserNameById)(self.0, self.client_id());
            if name.is_null() {
                return false;
            }
            let user = api!(RedisModule_GetModuleUserFromUserName)(name);
            api!(RedisModule_FreeString)(self.0, name);
            if user.is_null() {
                return false;
            }
            let allowed =
                api!(RedisModule_ACLCheckChannelPermissions)(user, channel.get().0, PUBLISH) == OK;
            if !allowed {
                api!(RedisModule_ACLAddLogEntry)(self.0, user, channel.get().0, REASON);
            }
            api!(RedisModule_FreeModuleUser)(user);
            allowed
        }
    }
}
