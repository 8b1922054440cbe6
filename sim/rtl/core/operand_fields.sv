// Takes an instruction's operands from its bits, as the table of forms in docs/isa.md has them.
module operand_fields
    import core_pkg::*, isa_pkg::*, pipeline_pkg::*;
(
    input logic [63:7] bits,
    input form_e form,
    output register_t rd, rs1, rs2,
    output word_t immediate,
    output register_t d, a, b,
    output source_e b_source,
    output type_e lrm_type, b_type,
    output lrm_operand_t lrm,
    output logic [11:0] count,
    output logic predicated
);
    logic short_load, short_store, short_access, to_lrm, is_mac, long_lrm;
    assign short_load = form inside {FORM_SHORT_NARROW_LOAD, FORM_SHORT_1_WORD_LOAD,
                                     FORM_SHORT_2_WORD_LOAD, FORM_SHORT_4_WORD_LOAD};
    assign short_store = form inside {FORM_SHORT_NARROW_STORE, FORM_SHORT_1_WORD_STORE,
                                      FORM_SHORT_2_WORD_STORE, FORM_SHORT_4_WORD_STORE};
    assign short_access = short_load || short_store;
    assign to_lrm = form inside {FORM_V_TO_LRM, FORM_X_TO_LRM, FORM_BUS_TO_LRM};
    assign is_mac = form inside {FORM_LRM_BY_BUS, FORM_LRM_BY_V, FORM_V_BY_BUS, FORM_V_BY_V};
    assign long_lrm =
        to_lrm || form inside {FORM_LRM, FORM_LRM_BY_BUS, FORM_LRM_BY_V, FORM_LOAD, FORM_STORE};

    // The scalar operands.
    always_comb begin
        case (form)
            FORM_R, FORM_I, FORM_I_SHIFT, FORM_S, FORM_B: rs1 = bits[19:15];
            FORM_LOOP, FORM_SHORT_SET_TO_X, FORM_SET, FORM_START, FORM_SHORT_SEEK, FORM_SEEK,
            FORM_BOUNDS, FORM_SHORT_MAC: rs1 = bits[25:21];
            default: rs1 = long_lrm ? bits[52:48] : short_access ? bits[25:21] : 0;
        endcase
        case (form)
            FORM_R, FORM_S, FORM_B: rs2 = bits[24:20];
            FORM_START, FORM_BOUNDS, FORM_READ, FORM_SHORT_X: rs2 = bits[30:26];
            FORM_X: rs2 = bits[36:32];
            FORM_X_TO_LRM: rs2 = bits[20:16];
            default: rs2 = 0;
        endcase
        case (form)
            FORM_I, FORM_I_SHIFT: immediate = 32'($signed(bits[31:20]));
            FORM_S: immediate = 32'($signed({bits[31:25], bits[11:7]}));
            FORM_B: immediate = 32'($signed({bits[31], bits[7], bits[30:25], bits[11:8], 1'b0}));
            FORM_U: immediate = {bits[31:12], 12'b0};
            FORM_J: immediate = 32'($signed({bits[31], bits[19:12], bits[20], bits[30:21], 1'b0}));
            FORM_LOOP: immediate = 32'({bits[63:46], 2'b0}) + 8;  // the way to its end
            FORM_SHORT_SET_TO_A_CONSTANT: immediate = 32'($signed({bits[31:15], bits[13]}));
            FORM_SET, FORM_SEEK, FORM_IMMEDIATE: immediate = bits[63:32];
            FORM_SHORT_SEEK: immediate = 32'($signed({bits[31:26], bits[20:15], bits[9:7]}));
            FORM_SHORT_IMMEDIATE: immediate = 32'($signed({bits[31:26], bits[8:7]}));
            FORM_SHORT_MAC: immediate = 32'({bits[31:26], 4'b0});
            FORM_SHORT_NARROW_LOAD, FORM_SHORT_NARROW_STORE:
            immediate = 32'({bits[31:26], bits[14:11]});
            default:
            if (short_access) immediate = 32'({bits[31:26], bits[14:11], 2'b0});
            else immediate = long_lrm ? 32'($signed(bits[47:32])) : 0;
        endcase
        case (form)
            FORM_R, FORM_I, FORM_I_SHIFT, FORM_U, FORM_J: rd = bits[11:7];
            FORM_TO_X, FORM_READ: rd = bits[20:16];
            default: rd = lrm.steps && immediate != 0 ? rs1 : 0;
        endcase
    end

    // The operand in LRM.
    always_comb begin
        lrm.write = to_lrm || short_store || form == FORM_STORE;
        lrm.read = !lrm.write && (long_lrm || short_load || form == FORM_SHORT_MAC);
        lrm.steps =
            long_lrm ? bits[53] : short_access ? bits[15] : form == FORM_SHORT_MAC && bits[9];
        lrm.per_pe = form inside {FORM_LOAD, FORM_STORE} && bits[57];
        lrm.index = bits[25:21];
        case (form)
            FORM_SHORT_MAC, FORM_SHORT_NARROW_LOAD, FORM_SHORT_NARROW_STORE:
            lrm_type = type_e'({1'b0, bits[8:7]});
            default:
            lrm_type = short_access ? I32 : type_e'({bits[56] && !is_mac, bits[55:54]});
        endcase
        case (form)
            FORM_SHORT_MAC: count = {3'b0, bits[15:11], 4'b0};
            FORM_SHORT_2_WORD_LOAD, FORM_SHORT_2_WORD_STORE: count = 2;
            FORM_SHORT_4_WORD_LOAD, FORM_SHORT_4_WORD_STORE: count = 4;
            FORM_LOAD, FORM_STORE: count = 12'(bits[28:26]);
            default: count = is_mac ? {bits[63:58], bits[31:26]} : 1;
        endcase
    end

    // The PEs' other operands.
    always_comb begin
        d = bits[20:16];
        a = short_store || form == FORM_STORE ? bits[20:16] : is_mac ? bits[52:48] : bits[25:21];
        case (form)
            FORM_SHORT_V: b = bits[30:26];
            FORM_V: b = bits[36:32];
            FORM_V_TO_LRM: b = bits[20:16];
            default: b = bits[25:21];
        endcase
        case (form)
            FORM_SHORT_V, FORM_V, FORM_V_TO_LRM, FORM_LRM_BY_V, FORM_V_BY_V: b_source = B_REGISTER;
            FORM_SHORT_X, FORM_X, FORM_X_TO_LRM: b_source = B_SCALAR;
            FORM_SHORT_BUS, FORM_BUS, FORM_BUS_TO_LRM, FORM_SHORT_MAC, FORM_LRM_BY_BUS,
            FORM_V_BY_BUS: b_source = B_BUS;
            FORM_LRM: b_source = B_LRM;
            default: b_source = B_IMMEDIATE;
        endcase
        case (form)
            FORM_SHORT_BUS: b_type = type_e'(bits[28:26]);
            FORM_BUS: b_type = type_e'(bits[34:32]);
            FORM_BUS_TO_LRM: b_type = type_e'(bits[18:16]);
            default: b_type = is_mac ? type_e'({1'b0, bits[57:56]}) : I8;
        endcase
        predicated = bits[15] && !short_access && form != FORM_SHORT_MAC;
    end
endmodule
