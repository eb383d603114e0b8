#include "certificates.h"

namespace pgbraid::net {
namespace {

TEST(Tls, BothSidesAgreeOnWhatWasNegotiated) {
  for (const char* protocol : {"tlsv1.2", "TLSv1.3"}) {
    Pair pair;
    Handshake handshake;
    const Identity client("alice");
    handshake.accepting.verify = TlsVerify::kCa;
    handshake.accepting.ca_file = client.file;
    handshake.accepting.ecdh_curve = "prime256v1";
    handshake.connecting = {TlsRole::kConnect, TlsVerify::kFull, handshake.server.file,
                            client.file,       client.file,      protocol};
    handshake.accept(pair);
    handshake.connect(pair);
    pair.near.stream->send("early");
    ASSERT_EQ(handshake.outcome(pair), "");
    EXPECT_TRUE(pair.until([&] { return pair.far.heard == "early"; }));

    const TlsInfo accepted = pair.far.stream->tls_info();
    const TlsInfo connected = pair.near.stream->tls_info();
    EXPECT_EQ(accepted.description, connected.description);
    EXPECT_EQ(accepted.description[6], protocol[6]);
    EXPECT_TRUE(accepted.description.ends_with("/ECDH=prime256v1")) << accepted.description;
    EXPECT_EQ(accepted.alpn, "postgresql");
    EXPECT_EQ(accepted.peer_name, "alice");
    EXPECT_EQ(accepted.server_end_point, handshake.server.hash);
    EXPECT_EQ(connected.server_end_point, handshake.server.hash);
  }
}

TEST(Tls, RefusesTheWrongPeer) {
  const Identity stranger("stranger");
  const std::pair<const char*, std::function<void(Handshake&)>> cases[] = {
      {"hostname mismatch",
       [](Handshake& h) { h.connecting = {TlsRole::kConnect, TlsVerify::kFull, h.server.file}; }},
      {"self-signed",
       [&](Handshake& h) { h.connecting = {TlsRole::kConnect, TlsVerify::kCa, stranger.file}; }},
      {"did not return a certificate",
       [&](Handshake& h) {
         h.accepting.verify = TlsVerify::kCa;
         h.accepting.ca_file = stranger.file;
       }},
      {"self-signed",
       [&](Handshake& h) {
         h.accepting.verify = TlsVerify::kOptional;
         h.accepting.ca_file = h.server.file;
         h.connecting.cert_file = h.connecting.key_file = stranger.file;
       }},
      {"no application protocol", [](Handshake& h) { h.connecting.alpn = "http/1.1"; }},
      {"protocol",
       [](Handshake& h) {
         h.accepting.protocols = "tlsv1.3";
         h.connecting.protocols = "secure,!tlsv1.3";
       }},
  };
  for (const auto& [expected, arrange] : cases) {
    Pair pair;
    Handshake handshake;
    arrange(handshake);
    handshake.accept(pair);
    handshake.connect(pair, "other.test");
    handshake.outcome(pair);
    pair.until([&] { return handshake.accepted && handshake.connected; });
    const std::string outcome = handshake.outcome(pair);
    EXPECT_NE(outcome.find(expected), std::string::npos) << expected << " / " << outcome;
  }
}

TEST(Tls, NeverTrustsBytesFromBeforeTheHandshake) {
  Pair pair;
  Handshake handshake;
  pair.far.react = [&] {
    pair.far.stream->in().consume(7);
    handshake.accept(pair);
  };
  pair.near.stream->send("upgradeINJECTED");
  EXPECT_EQ(handshake.outcome(pair), "received unencrypted data before the TLS handshake");
  EXPECT_TRUE(pair.far.stream->in().empty());
}

TEST(Tls, AcceptsADirectHandshakeWhereverItWasCutButOnlyWithAlpn) {
  for (const std::size_t read : {1, 5, 100, 100'000}) {
    for (const std::string alpn : {"postgresql", ""}) {
      Pair pair;
      Handshake handshake;
      handshake.connecting.alpn = alpn;
      pair.far.stream->set_input_limit(read);
      pair.far.react = [&] {
        pair.far.stream->accept_direct_tls(TlsContext::create(handshake.accepting).value(),
                                           Handshake::keep_in(handshake.accepted));
      };
      handshake.connect(pair);
      EXPECT_EQ(handshake.outcome(pair),
                alpn.empty() ? "direct TLS needs ALPN \"postgresql\"" : "");
    }
  }
}

TEST(Tls, AStreamMayBeDestroyedInTheMiddleOfAStep) {
  Pair pair;
  Handshake handshake;
  handshake.accept(pair);
  handshake.connect(pair);
  pair.near.stream.reset();
  EXPECT_NE(handshake.outcome(pair), "");
  EXPECT_FALSE(handshake.connected);
}

TEST(Tls, NamesTheOptionThatIsWrong) {
  const Identity other("other");
  const Handshake handshake;
  const std::tuple<std::string TlsOptions::*, std::string, const char*> cases[] = {
      {&TlsOptions::cert_file, "/missing.crt", "\"/missing.crt\": No such file or directory"},
      {&TlsOptions::key_file, other.file, "key values mismatch"},
      {&TlsOptions::key_file, "", "needs both"},
      {&TlsOptions::ca_file, "/missing.crt", "CA file"},
      {&TlsOptions::protocols, "tlsv1.2, sslv3", "unknown TLS protocol \"sslv3\""},
      {&TlsOptions::ciphers, "rot13", "ciphers \"rot13\""},
      {&TlsOptions::tls13_ciphers, "rot13", "1.3 ciphers"},
      {&TlsOptions::ecdh_curve, "bent", "curve \"bent\""},
      {&TlsOptions::dh_params, "huge", "none, auto or legacy"},
  };
  for (const auto& [field, value, expected] : cases) {
    TlsOptions options = handshake.accepting;
    options.*field = value;
    const auto context = TlsContext::create(options);
    ASSERT_FALSE(context) << expected;
    EXPECT_NE(context.error().find(expected), std::string::npos) << context.error();
  }
}

}  // namespace
}  // namespace pgbraid::net
