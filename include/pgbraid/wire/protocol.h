#pragma once

#include <cstddef>
#include <cstdint>

// The names and numbers of PostgreSQL's frontend/backend protocol, version 3.
namespace pgbraid::wire {

inline constexpr std::size_t kHeaderSize = 5;  // A type byte and a length that counts itself.

inline constexpr std::int32_t kProtocol30 = 0x00030000;
inline constexpr std::int32_t kProtocol32 = 0x00030002;
inline constexpr std::int32_t kCancelRequestCode = 80877102;
inline constexpr std::int32_t kSslRequestCode = 80877103;
inline constexpr std::int32_t kGssEncRequestCode = 80877104;

// Sent by a client.
namespace front {
inline constexpr char kBind = 'B';
inline constexpr char kClose = 'C';
inline constexpr char kCopyData = 'd';
inline constexpr char kCopyDone = 'c';
inline constexpr char kCopyFail = 'f';
inline constexpr char kDescribe = 'D';
inline constexpr char kExecute = 'E';
inline constexpr char kFlush = 'H';
inline constexpr char kFunctionCall = 'F';
inline constexpr char kParse = 'P';
inline constexpr char kPassword = 'p';
inline constexpr char kQuery = 'Q';
inline constexpr char kSync = 'S';
inline constexpr char kTerminate = 'X';
}  // namespace front

// Sent by a server.
namespace back {
inline constexpr char kAuthentication = 'R';
inline constexpr char kBackendKeyData = 'K';
inline constexpr char kBindComplete = '2';
inline constexpr char kCloseComplete = '3';
inline constexpr char kCommandComplete = 'C';
inline constexpr char kCopyData = 'd';
inline constexpr char kCopyDone = 'c';
inline constexpr char kCopyInResponse = 'G';
inline constexpr char kCopyOutResponse = 'H';
inline constexpr char kDataRow = 'D';
inline constexpr char kEmptyQueryResponse = 'I';
inline constexpr char kErrorResponse = 'E';
inline constexpr char kFunctionCallResponse = 'V';
inline constexpr char kNegotiateProtocolVersion = 'v';
inline constexpr char kNoData = 'n';
inline constexpr char kNoticeResponse = 'N';
inline constexpr char kNotificationResponse = 'A';
inline constexpr char kParameterDescription = 't';
inline constexpr char kParameterStatus = 'S';
inline constexpr char kParseComplete = '1';
inline constexpr char kPortalSuspended = 's';
inline constexpr char kReadyForQuery = 'Z';
inline constexpr char kRowDescription = 'T';
}  // namespace back

// What ReadyForQuery reports.
enum class Status : char { kIdle = 'I', kInTransaction = 'T', kFailed = 'E' };

// What Describe and Close refer to.
enum class ObjectKind : char { kStatement = 'S', kPortal = 'P' };

inline constexpr std::int32_t kTextOid = 25;
inline constexpr std::int32_t kVarcharOid = 1043;
inline constexpr std::int32_t kIntervalOid = 1186;

}  // namespace pgbraid::wire
