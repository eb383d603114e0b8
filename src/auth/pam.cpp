#include <security/pam_appl.h>

#include <cstdlib>
#include <cstring>
#include <mutex>

#include "pgbraid/auth/external.h"

namespace pgbraid::auth {
namespace {

struct PamAttempt {
  const std::string& password;
  Duration delay{};
};

// Answers each hidden prompt with the password. PAM frees the replies.
int answer_prompts(int count, const pam_message** prompts, pam_response** replies, void* attempt) {
  if (count <= 0) return PAM_CONV_ERR;
  for (int i = 0; i < count; ++i) {
    if (prompts[i]->msg_style == PAM_PROMPT_ECHO_ON) return PAM_CONV_ERR;
  }
  *replies = static_cast<pam_response*>(std::calloc(count, sizeof(pam_response)));
  if (*replies == nullptr) return PAM_BUF_ERR;
  for (int i = 0; i < count; ++i) {
    if (prompts[i]->msg_style != PAM_PROMPT_ECHO_OFF) continue;
    (*replies)[i].resp = strdup(static_cast<PamAttempt*>(attempt)->password.c_str());
  }
  return PAM_SUCCESS;
}

// Left to itself, PAM would sleep after a failure and hold up every other login.
void note_delay(int /*status*/, unsigned microseconds, void* attempt) {
  static_cast<PamAttempt*>(attempt)->delay = std::chrono::microseconds(microseconds);
}

}  // namespace

Checked check_pam(const std::string& user, const std::string& password,
                  const std::string& remote_host) {
  if (password.empty()) return tl::unexpected(Denial{"empty password"});
  // Not every module is safe to use from two threads at once.
  static std::mutex one_at_a_time;
  const std::lock_guard lock(one_at_a_time);

  PamAttempt attempt{password};
  const pam_conv conversation{answer_prompts, &attempt};
  pam_handle_t* pam = nullptr;
  int status = pam_start("pgbouncer", user.c_str(), &conversation, &pam);
  if (status != PAM_SUCCESS) return tl::unexpected(Denial{pam_strerror(pam, status)});

  constexpr int kFlags = PAM_SILENT | PAM_DISALLOW_NULL_AUTHTOK;
  status = pam_set_item(pam, PAM_FAIL_DELAY, reinterpret_cast<const void*>(&note_delay));
  if (status == PAM_SUCCESS && !remote_host.empty()) {
    status = pam_set_item(pam, PAM_RHOST, remote_host.c_str());
  }
  if (status == PAM_SUCCESS) status = pam_authenticate(pam, kFlags);
  if (status == PAM_SUCCESS) status = pam_acct_mgmt(pam, kFlags);
  Denial denial{pam_strerror(pam, status), attempt.delay};
  pam_end(pam, status);
  if (status != PAM_SUCCESS) return tl::unexpected(std::move(denial));
  return {};
}

}  // namespace pgbraid::auth
